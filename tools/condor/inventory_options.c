#include "condor/inventory_options.h"

#include <stdio.h>
#include <stdlib.h>

#include "condor/commands.h"
#include "core/base/text.h"

#define DEFAULT_COPIES 2

static const struct option flags[] = {
	{"properties", no_argument, NULL, 'p'},
	{"extra", no_argument, NULL, 'x'},
	{"nested", no_argument, NULL, 'n'},
	{"not-nested", no_argument, NULL, 'N'},
	{"both", no_argument, NULL, 'b'},
	{"config", no_argument, NULL, 'c'},
	{"packed", no_argument, NULL, 'k'},
	{"repeat", optional_argument, NULL, 'r'},
	{"divide", optional_argument, NULL, 'd'},
	{"short-uuid", no_argument, NULL, 's'},
	{"uuid", no_argument, NULL, 'u'},
	{"by-index", no_argument, NULL, 'i'},
	{"cuda", no_argument, NULL, 'C'},
	{"hip", no_argument, NULL, 'H'},
	{"device", required_argument, NULL, 'D'},
	{"tag", required_argument, NULL, 't'},
	{"prefix", required_argument, NULL, 'P'},
	{"only", required_argument, NULL, 'o'},
	{"keep", required_argument, NULL, 'K'},

	/* These change nothing here, and a site's GPU_DISCOVERY_EXTRA may have them. */
	{"dynamic", no_argument, NULL, 'p'},
	{"mixed", no_argument, NULL, ' '},
	{"opencl", no_argument, NULL, ' '},
	{"verbose", no_argument, NULL, ' '},
	{"diagnostic", no_argument, NULL, ' '},
	{"dirty-environment", no_argument, NULL, ' '},
	SG_HELP_OPTION,
	{0},
};

/* The count may be the next word. Without one, an earlier count stands. */
static bool take_copies(struct sg_inventory_options *options, bool divides, char **argv)
{
	options->divides = divides;
	if (!optarg && argv[optind] && argv[optind][0] != '-')
		optarg = argv[optind++];
	if (optarg)
		return sg_option_count(divides ? "-divide" : "-repeat", SG_MOST_SHARES,
		                       &options->copies);
	options->copies = options->copies ?: DEFAULT_COPIES;
	return true;
}

static bool take(struct sg_inventory_options *options, int flag, char **argv)
{
	options->with_extra |= flag == 'x';
	options->with_properties |= flag == 'x' || flag == 'p';
	options->is_config |= flag == 'c';
	options->is_packed |= flag == 'k';
	options->vendors |= flag == 'C' ? 1u << SG_NVIDIA : flag == 'H' ? 1u << SG_AMD : 0;
	switch (flag) {
	case 'n':
	case 'N':
	case 'b':
		options->is_nested = flag != 'N';
		options->is_flat = flag != 'n';
		return true;
	case 's':
	case 'u':
	case 'i':
		options->style = flag == 's' ? SG_ID_SHORT : flag == 'u' ? SG_ID_LONG : SG_ID_INDEX;
		return true;
	case 'r':
	case 'd':
		return take_copies(options, flag == 'd', argv);
	case 'D':
		return sg_parse_int(optarg, &options->device) ||
		       SG_EXIT(false, "-device takes a GPU's number, not '%s'", optarg);
	case 't':
	case 'P':
		*(flag == 't' ? &options->tag : &options->prefix) = optarg;
		return true;
	case 'o':
	case 'K':
		*(flag == 'o' ? &options->only : &options->kept) = optarg;
		return true;
	case ':':
	case '?':
		return SG_EXIT(false, "%s %s; see `slotgpu condor inventory --help`",
		               argv[optind - 1],
		               flag == ':' ? "needs a value" : "is not a flag of the inventory");
	default:
		return true;
	}
}

bool sg_inventory_options_parse(struct sg_inventory_options *options, int argc, char **argv)
{
	*options = (struct sg_inventory_options){
		.is_nested = true, .device = SG_UNKNOWN, .tag = "GPUs"};
	opterr = 0;
	for (int flag; (flag = getopt_long_only(argc, argv, "+:h", flags, NULL)) != -1;) {
		if (flag == 'h') {
			fputs(sg_condor_inventory_command.help, stdout);
			exit(sg_finish_output(SG_EXIT_OK));
		}
		if (!take(options, flag, argv))
			return false;
	}
	options->copies = options->copies ?: 1;
	options->vendors = options->vendors ?: ~0u;
	return optind == argc ||
	       SG_EXIT(false, "the inventory takes no argument, but got '%s'", argv[optind]);
}
