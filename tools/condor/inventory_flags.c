#include "condor/inventory_flags.h"

#include <limits.h>

#include "util/cli.h"

#define DEFAULT_COPIES 2

/* The count may be the next word. Without one, an earlier count stands. */
static void take_copies(struct sg_inventory_flags *flags, bool divides, char **argv)
{
	int before = flags->copies;

	flags->divides = divides;
	if (!optarg && argv[optind] && argv[optind][0] != '-')
		optarg = argv[optind++];
	if (optarg)
		flags->copies = sg_option_count(divides ? "-divide" : "-repeat", SG_MOST_SHARES);
	flags->copies = flags->copies ?: DEFAULT_COPIES;
	if (before && before != flags->copies)
		sg_complain("-divide or -repeat is given twice, so %d takes the place of %d",
		            flags->copies, before);
}

static bool take_flag(struct sg_inventory_flags *flags, int key, char **argv,
                      struct sg_error *error)
{
	switch (key) {
	case 'n':
	case 'N':
	case 'b':
		flags->is_nested = key != 'N';
		flags->is_flat = key != 'n';
		break;
	case 's':
	case 'u':
	case 'i':
		flags->style = key == 's' ? SG_ID_SHORT : key == 'u' ? SG_ID_LONG : SG_ID_INDEX;
		break;
	case 'r':
	case 'd':
		take_copies(flags, key == 'd', argv);
		break;
	case 'C':
	case 'H':
		flags->vendors |= 1u << (key == 'C' ? SG_NVIDIA : SG_AMD);
		break;
	case 'D':
		return sg_parse_int(optarg, &flags->device) ||
		       SG_FAIL(error, "-device takes a GPU's number, not '%s'", optarg);
	case ':':
	case '?':
		return SG_FAIL(error, "%s %s; see `slotgpu condor inventory --help`",
		               argv[optind - 1],
		               key == ':' ? "needs a value" : "is not a flag of the inventory");
	}
	return true;
}

bool sg_inventory_flags_parse(struct sg_inventory_flags *flags, int argc, char **argv,
                              struct sg_error *error)
{
	const struct sg_option options[] = {
		{"properties", .flag = &flags->with_properties},
		{"extra", .flag = &flags->with_extra},
		{"nested", .key = 'n'},
		{"not-nested", .key = 'N'},
		{"both", .key = 'b'},
		{"config", .flag = &flags->is_config},
		{"backfill", .flag = &flags->has_backfill},
		{"packed", .flag = &flags->is_packed},
		{"repeat", .key = 'r', .has_arg = optional_argument},
		{"divide", .key = 'd', .has_arg = optional_argument},
		{"short-uuid", .key = 's'},
		{"uuid", .key = 'u'},
		{"by-index", .key = 'i'},
		{"cuda", .key = 'C'},
		{"hip", .key = 'H'},
		{"device", .key = 'D', .has_arg = required_argument},
		{"tag", .text = &flags->tag},
		{"prefix", .text = &flags->prefix},
		{"only", .text = &flags->only},
		{"keep", .text = &flags->kept},
		{"share", .text = &flags->shared},
		{"cap", .count = &flags->cap_mib, .most = INT_MAX},
		{"layout", .text = &flags->layout},

		/* These change nothing here, and a site's GPU_DISCOVERY_EXTRA may have them. */
		{"dynamic", .flag = &flags->with_properties},
		{.name = "mixed"},
		{.name = "opencl"},
		{.name = "verbose"},
		{.name = "diagnostic"},
		{.name = "dirty-environment"},
		{0},
	};
	struct sg_option_scan scan = {.next = getopt_long_only, .takes_last = true};

	*flags =
		(struct sg_inventory_flags){.is_nested = true, .device = SG_UNKNOWN, .tag = "GPUs"};
	for (int key; (key = sg_scan_option(&scan, argc, argv, options)) != -1;)
		if (!take_flag(flags, key, argv, error))
			return false;
	if (optind < argc)
		return SG_FAIL(error, "the inventory takes no argument, but got '%s'",
		               argv[optind]);
	flags->with_properties |= flags->with_extra;
	flags->copies = flags->copies ?: 1;
	flags->vendors = flags->vendors ?: ~0u;
	return true;
}

void sg_inventory_flags_cards(const struct sg_inventory_flags *flags, const struct sg_node *node,
                              struct sg_gpus *cards)
{
	SG_AUTO_GPUS struct sg_gpus all = {0};

	sg_cards_find(node, flags->only, &all);
	SG_EACH_GPU(gpu, &all)
		if (flags->vendors & 1u << gpu->vendor &&
		    (flags->device == SG_UNKNOWN || flags->device == gpu - all.at))
			sg_gpus_append(cards, gpu);
}
