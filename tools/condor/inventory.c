/* slotgpu condor inventory: the node's GPUs, as condor_gpu_discovery would print them. */
#include <limits.h>
#include <stdio.h>
#include <string.h>

#include "condor/commands.h"
#include "condor/inventory_flags.h"
#include "condor/properties.h"
#include "condor/slivers.h"
#include "core/base/text.h"
#include "core/scheduler/ad.h"
#include "util/classad.h"

struct inventory {
	struct sg_inventory_flags options;
	json_t *cards;  /* each card's own properties, by its id, in order */
	json_t *common; /* those that all cards share */
	struct sg_slivers slivers;
	bool has_nvidia;
};

/*
 * HTCondor passes Apptainer --rocm where the slot's own GPUs_Rocm is above 0. An enforced job gets
 * its devices without that. A card's ad, which has an Id, keeps the value for `require_gpus`.
 */
static void hide_rocm_from_starter(json_t *card)
{
	const char *release = json_string_value(json_object_get(card, "Rocm"));

	if (release)
		json_object_set_new(
			card, "Rocm",
			json_sprintf("Id is undefined && SlotgpuMode is \"enforce\" ? 0 : %s",
		                     release));
}

static void add_cards(struct inventory *inventory, const struct sg_node *node)
{
	const struct sg_inventory_flags *options = &inventory->options;
	SG_AUTO_GPUS struct sg_gpus cards = {0};
	char id[SG_ID_SIZE];

	sg_inventory_flags_cards(options, node, &cards);
	SG_EACH_GPU(gpu, &cards) {
		json_t *card = sg_properties_describe(&node->query, gpu, options->with_extra,
		                                      options->divides ? options->copies : 1);

		if (options->layout)
			hide_rocm_from_starter(card);
		sg_cards_id(node, gpu, options->style, id);
		inventory->has_nvidia |= gpu->vendor == SG_NVIDIA;
		json_object_set_new(inventory->cards, id, card);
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

static bool is_common(json_t *cards, const char *name, const json_t *value)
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
		if (is_common(inventory->cards, name, value))
			json_object_set(inventory->common, name, value);
	json_object_foreach(inventory->cards, id, card)
		json_object_foreach(inventory->common, name, value)
			json_object_del(card, name);
}

static bool is_repeated(const struct sg_inventory_flags *options, const char *id)
{
	return !options->shared || sg_ad_list_count(options->shared, id);
}

/* The memory that jobs may have on the card together; 0 if it is lost. */
static int card_mib(const struct inventory *inventory, const struct sg_node *node, const char *id)
{
	const struct sg_gpu *gpu = sg_cards_named(&node->all, id);

	return gpu ? (int)sg_min(gpu->memory_bytes / SG_MIB, inventory->options.cap_mib ?: INT_MAX)
	           : 0;
}

/* The cards that are never sliced come first, as a job takes the first that are free. */
static void plan_slivers(struct inventory *inventory, const struct sg_node *node)
{
	struct sg_slivers *slivers = &inventory->slivers;
	json_t *ordered = sg_or_die(json_object()), *card;
	const char *id;

	for (int is_shared = 0; is_shared <= 1; is_shared++)
		json_object_foreach(inventory->cards, id, card) {
			if (is_repeated(&inventory->options, id) != is_shared ||
			    slivers->count == SG_MOST_SLIVER_CARDS)
				continue;

			int bit = sg_slivers_add(slivers, id, card_mib(inventory, node, id),
			                         is_shared);

			json_object_set_new(card, SG_CARD_BIT, json_sprintf("%d", bit));
			json_object_set(ordered, id, card);
		}
	slivers->jobs_on_a_card = inventory->options.copies;
	json_decref(inventory->cards);
	inventory->cards = ordered;
}

static void print_ids(const struct inventory *inventory)
{
	const struct sg_inventory_flags *options = &inventory->options;
	const char *quote = options->is_config ? "" : "\"", *separator = "", *id;
	size_t count = json_object_size(inventory->cards);
	int repeats = options->is_packed && !options->shared ? options->copies : 1;
	json_t *card;

	printf("Detected%s=%s", options->tag, count ? quote : options->is_config ? "" : "0");
	for (int round = 0; round < options->copies / repeats; round++)
		json_object_foreach(inventory->cards, id, card)
			for (int i = 0; i < repeats && (!round || is_repeated(options, id));
			     i++, separator = ", ")
				printf("%s%s", separator, id);
	if (options->has_backfill)
		json_object_foreach(inventory->cards, id, card)
			printf(", %s", id);
	printf("%s\n", count ? quote : "");
	if (options->is_config)
		printf("NUM_DETECTED_%s=%zu\n", options->tag, count);
}

/* `id` is NULL for the common properties. */
static void print_properties(const struct inventory *inventory, const char *id, json_t *properties)
{
	const struct sg_inventory_flags *options = &inventory->options;
	const char *prefix = options->prefix ?: inventory->has_nvidia ? "CUDA" : "GPU", *name;
	char label[SG_ID_SIZE];
	json_t *value;

	sg_cards_label(id ?: "Common", label);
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
	struct sg_error error;

	if (!sg_inventory_flags_parse(&inventory.options, argc, argv, &error))
		sg_usage_error("%s", error.text);
	inventory.cards = sg_or_die(json_object());
	inventory.common = sg_or_die(json_object());
	sg_node_load(&node);
	add_cards(&inventory, &node);
	find_common(&inventory);
	if (inventory.options.kept)
		keep_cards(&inventory, &node);
	if (inventory.options.shared)
		plan_slivers(&inventory, &node);
	print_ids(&inventory);
	if (inventory.options.layout)
		sg_classad_print_string(SG_AD_LAYOUT, inventory.options.layout);
	if (inventory.options.has_backfill)
		puts(SG_AD_BACKFILL "=1");
	sg_slivers_print_rules(&inventory.slivers);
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
		"  -backfill                 list each card once more at the end, for its backfill slot\n"
		"  -cuda, -hip, -device N    only NVIDIA's cards, only AMD's, or only the Nth\n"
		"  -only LIST                only these cards\n"
		"  -keep LIST                list these ids even if their cards are gone\n"
		"  -share LIST               repeat only these ids, and add the rules for slivers of them\n"
		"  -cap MIB                  with -share, the most that jobs may have of a card together\n"
		"  -layout TEXT              name the drop-in that the startd has started with\n"
		"  -config                   in the syntax of HTCondor's configuration\n"
		"  -tag NAME, -prefix NAME   in place of GPUs, and of CUDA or GPU\n"
		"\n"
		"Example: slotgpu condor inventory -extra -divide 4\n",
	.run = inventory,
	.letters = "+:h",
};
