/* slotgpu condor inventory: the node's GPUs, as condor_gpu_discovery would print them. */
#include <stdio.h>
#include <string.h>

#include "condor/cards.h"
#include "condor/commands.h"
#include "condor/properties.h"
#include "core/base/text.h"

#define DEFAULT_COPIES 2

struct inventory_options {
	bool with_properties, with_extra, is_nested, is_flat, is_config, is_packed, divides;
	enum sg_id_style style;
	unsigned vendors; /* a bit for each */
	int copies, device;
	const char *tag, *prefix, *only, *kept;
};

struct inventory {
	struct inventory_options options;
	json_t *cards;  /* each card's own properties, by its id, in order */
	json_t *common; /* those that all cards share */
	bool has_nvidia;
};

/* The count may be the next word. Without one, an earlier count stands. */
static void take_copies(struct inventory_options *options, bool divides, char **argv)
{
	options->divides = divides;
	if (!optarg && argv[optind] && argv[optind][0] != '-')
		optarg = argv[optind++];
	if (optarg)
		options->copies = sg_option_count(divides ? "-divide" : "-repeat", SG_MOST_SHARES);
	options->copies = options->copies ?: DEFAULT_COPIES;
}

static void take_flag(struct inventory_options *options, int key, char **argv)
{
	switch (key) {
	case 'n':
	case 'N':
	case 'b':
		options->is_nested = key != 'N';
		options->is_flat = key != 'n';
		break;
	case 's':
	case 'u':
	case 'i':
		options->style = key == 's' ? SG_ID_SHORT : key == 'u' ? SG_ID_LONG : SG_ID_INDEX;
		break;
	case 'r':
	case 'd':
		take_copies(options, key == 'd', argv);
		break;
	case 'C':
	case 'H':
		options->vendors |= 1u << (key == 'C' ? SG_NVIDIA : SG_AMD);
		break;
	case 'D':
		if (!sg_parse_int(optarg, &options->device))
			sg_usage_error("-device takes a GPU's number, not '%s'", optarg);
		break;
	case ':':
	case '?':
		sg_usage_error("%s %s; see `slotgpu condor inventory --help`", argv[optind - 1],
		               key == ':' ? "needs a value" : "is not a flag of the inventory");
	}
}

/* The flags are those of condor_gpu_discovery. */
static void parse(struct inventory_options *options, int argc, char **argv)
{
	const struct sg_option flags[] = {
		{"properties", .flag = &options->with_properties},
		{"extra", .flag = &options->with_extra},
		{"nested", .key = 'n'},
		{"not-nested", .key = 'N'},
		{"both", .key = 'b'},
		{"config", .flag = &options->is_config},
		{"packed", .flag = &options->is_packed},
		{"repeat", .key = 'r', .has_arg = optional_argument},
		{"divide", .key = 'd', .has_arg = optional_argument},
		{"short-uuid", .key = 's'},
		{"uuid", .key = 'u'},
		{"by-index", .key = 'i'},
		{"cuda", .key = 'C'},
		{"hip", .key = 'H'},
		{"device", .key = 'D', .has_arg = required_argument},
		{"tag", .text = &options->tag},
		{"prefix", .text = &options->prefix},
		{"only", .text = &options->only},
		{"keep", .text = &options->kept},

		/* These change nothing here, and a site's GPU_DISCOVERY_EXTRA may have them. */
		{"dynamic", .flag = &options->with_properties},
		{.name = "mixed"},
		{.name = "opencl"},
		{.name = "verbose"},
		{.name = "diagnostic"},
		{.name = "dirty-environment"},
		{0},
	};

	*options =
		(struct inventory_options){.is_nested = true, .device = SG_UNKNOWN, .tag = "GPUs"};
	for (int key; (key = sg_scan_option(getopt_long_only, argc, argv, flags)) != -1;)
		take_flag(options, key, argv);
	if (optind < argc)
		sg_usage_error("the inventory takes no argument, but got '%s'", argv[optind]);
	options->with_properties |= options->with_extra;
	options->copies = options->copies ?: 1;
	options->vendors = options->vendors ?: ~0u;
}

static void add_cards(struct inventory *inventory, const struct sg_node *node)
{
	const struct inventory_options *options = &inventory->options;
	SG_AUTO_GPUS struct sg_gpus cards = {0};
	char id[SG_ID_SIZE];

	sg_cards_find(node, options->only, &cards);
	SG_EACH_GPU(gpu, &cards) {
		if (!(options->vendors & 1u << gpu->vendor) ||
		    (options->device != SG_UNKNOWN && options->device != gpu - cards.at))
			continue;
		sg_cards_id(node, gpu, options->style, id);
		inventory->has_nvidia |= gpu->vendor == SG_NVIDIA;
		json_object_set_new(inventory->cards, id,
		                    sg_properties_describe(&node->query, gpu, options->with_extra,
		                                           options->divides ? options->copies : 1));
	}
}

/* A slot that is defined by a card's id would not start without it. */
static void keep_cards(struct inventory *inventory, const struct sg_node *node)
{
	const char *id;
	json_t *card;

	SG_EACH_PART(kept, inventory->options.kept, ", ") {
		const struct sg_gpu *gpu = sg_cards_named(&node->all, kept);
		struct sg_error unused;

		if (*kept && (!gpu || !sg_node_check_usable(node, gpu, &unused)))
			json_object_set_new(inventory->cards, kept,
			                    json_pack("{ss}", "Lost", "true"));
	}
	json_object_foreach(inventory->cards, id, card)
		json_object_set_new(card, SG_CARD_ID, json_sprintf("\"%s\"", id));
}

static bool is_shared(json_t *cards, const char *name, const json_t *value)
{
	static const char *const never_common[] = {"DevicePciBusId", "DeviceUuid",
	                                           "DeviceMemoryMb"};
	const char *id;
	json_t *card;

	for (size_t i = 0; i < SG_COUNT(never_common); i++)
		if (strcmp(name, never_common[i]) == 0)
			return false;
	json_object_foreach(cards, id, card)
		if (!json_equal(json_object_get(card, name), value))
			return false;
	return true;
}

static void find_common(struct inventory *inventory)
{
	json_t *first = json_object_iter_value(json_object_iter(inventory->cards)), *value;
	const char *name, *id;
	json_t *card;

	json_object_foreach(first, name, value)
		if (is_shared(inventory->cards, name, value))
			json_object_set(inventory->common, name, value);
	json_object_foreach(inventory->cards, id, card)
		json_object_foreach(inventory->common, name, value)
			json_object_del(card, name);
}

static void print_ids(const struct inventory *inventory)
{
	const struct inventory_options *options = &inventory->options;
	const char *quote = options->is_config ? "" : "\"", *separator = "", *id;
	size_t count = json_object_size(inventory->cards);
	int repeats = options->is_packed ? options->copies : 1;
	json_t *card;

	printf("Detected%s=%s", options->tag, count ? quote : options->is_config ? "" : "0");
	for (int round = 0; round < options->copies / repeats; round++)
		json_object_foreach(inventory->cards, id, card)
			for (int i = 0; i < repeats; i++, separator = ", ")
				printf("%s%s", separator, id);
	printf("%s\n", count ? quote : "");
	if (options->is_config)
		printf("NUM_DETECTED_%s=%zu\n", options->tag, count);
}

/* `id` is NULL for the common properties. */
static void print_properties(const struct inventory *inventory, const char *id, json_t *properties)
{
	const struct inventory_options *options = &inventory->options;
	const char *prefix = options->prefix ?: inventory->has_nvidia ? "CUDA" : "GPU", *name;
	char label[SG_ID_SIZE];
	json_t *value;

	SG_COPY(label, id ?: "Common");
	for (char *c = label; (c = strchr(c, '-'));)
		*c = '_';
	if (options->is_nested) {
		printf("%s=[ ", label);
		if (id)
			printf("id=\"%s\"; ", id);
		json_object_foreach(properties, name, value)
			printf("%s=%s; ", name, json_string_value(value));
		puts("]");
	}

	/* Beside the nested form, only the names that people write in requirements are needed. */
	if (options->is_flat && !(options->is_nested && id))
		json_object_foreach(properties, name, value)
			printf("%s%s=%s\n", id ? label : prefix, name, json_string_value(value));
}

static int inventory(int argc, char **argv)
{
	struct inventory inventory = {0};
	SG_AUTO_NODE struct sg_node node = {0};
	const char *id;
	json_t *card;

	parse(&inventory.options, argc, argv);
	inventory.cards = sg_or_die(json_object());
	inventory.common = sg_or_die(json_object());
	sg_node_load(&node);
	add_cards(&inventory, &node);
	find_common(&inventory);
	if (inventory.options.kept)
		keep_cards(&inventory, &node);
	print_ids(&inventory);
	if (inventory.options.with_properties && json_object_size(inventory.cards)) {
		print_properties(&inventory, NULL, inventory.common);
		json_object_foreach(inventory.cards, id, card)
			print_properties(&inventory, id, card);
	}
	json_decref(inventory.cards);
	json_decref(inventory.common);
	return SG_EXIT_OK;
}

const struct sg_command sg_condor_inventory_command = {
	.name = "condor inventory",
	.help = "usage: slotgpu condor inventory [FLAG]...\n"
		"Lists both vendors' GPUs for HTCondor's startd, as condor_gpu_discovery does.\n"
		"\n"
		"  -properties, -extra       add each card's properties, and more of them\n"
		"  -nested, -not-nested      as an ad for each card (the default), or as prefixed names\n"
		"  -both                     the ads, and the prefixed names that all cards share\n"
		"  -short-uuid, -uuid        ids by UUID, short (the default) or whole\n"
		"  -by-index                 ids such as CUDA0, which change when a card is lost\n"
		"  -repeat [N], -divide [N]  list each card N times; the second divides its memory\n"
		"  -packed                   keep each card's copies together\n"
		"  -cuda, -hip, -device N    only NVIDIA's cards, only AMD's, or only the Nth\n"
		"  -only LIST                only these cards\n"
		"  -keep LIST                list these ids even if their cards are gone\n"
		"  -config                   in the syntax of HTCondor's configuration\n"
		"  -tag NAME, -prefix NAME   in place of GPUs, and of CUDA or GPU\n"
		"\n"
		"Example: slotgpu condor inventory -extra -divide 4\n",
	.run = inventory,
	.letters = "+:h",
};
