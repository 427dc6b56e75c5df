/* slotgpu map: writes the slot-to-GPU map for this node. */
#include <libgen.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "check.h"
#include "core/base/system.h"
#include "core/base/text.h"
#include "core/gpu/container.h"
#include "map/format.h"
#include "map/import.h"
#include "query/node.h"
#include "query/runtime_devices.h"
#include "util/cli.h"
#include "util/layout.h"
#include "util/output_file.h"

struct map_request {
	struct sg_layout layout;
	char **named; /* NAME=GPUS */
	int named_count;
	const char *output, *checked, *source, *source_node;
};

static void parse(struct map_request *request, int argc, char **argv)
{
	struct sg_layout *layout = &request->layout;
	const struct sg_option options[] = {
		{"slots", .count = &layout->slots, .most = SG_MOST_SLOTS},
		{"numa", .flag = &layout->by_numa},
		{"divide", .key = 'd', .has_arg = required_argument,
	         .flag = &layout->divides_memory},
		{"repeat", .key = 'r', .has_arg = required_argument},
		{"slot", .key = 's', .has_arg = required_argument, .repeats = true},
		{"from", .text = &request->source},
		{"node", .text = &request->source_node},
		{"output", .key = 'o', .text = &request->output},
		{"check", .text = &request->checked},
		{0},
	};

	for (int key; (key = sg_next_option(argc, argv, options));) {
		if (key == 'd' || key == 'r')
			sg_option_shares(key == 'd', SG_MOST_SLOTS, &layout->copies);
		else if (key == 's' && !strchr(optarg, '='))
			sg_usage_error("--slot takes NAME=GPUS, such as --slot big=0,1, not '%s'",
			               optarg);
		else if (key == 's')
			request->named[request->named_count++] = optarg;
	}

	bool has_layout = layout->slots || layout->by_numa || layout->copies;

	if (optind < argc)
		sg_usage_error("map takes no argument; for the file '%s', use -o or --check",
		               argv[optind]);
	if (request->checked &&
	    (has_layout || request->named_count || request->output || request->source))
		sg_usage_error("--check goes with no other option");
	if (request->source_node && !request->source)
		sg_usage_error("--node goes with --from, to pick a node's lines from a gres.conf");
	if (request->named_count && (has_layout || request->source))
		sg_usage_error("--slot names every slot itself, so it does not go with --slots, "
		               "--numa, --divide, --repeat or --from");
}

static bool add_named(const struct sg_node *node, char *definition, struct sg_map *map,
                      struct sg_error *error)
{
	const char *name = sg_trim(sg_strsep(&definition, "="));
	SG_AUTO_GPUS struct sg_gpus gpus = {0};
	bool ok = sg_names_resolve(&node->scope, definition, 0, &gpus, NULL, error);

	SG_EACH_GPU(gpu, &gpus)
		ok = ok && sg_node_check_opencl(&node->query, gpu, error) &&
		     sg_node_check_usable(node, gpu, error);
	ok = ok && sg_layout_add(map, name, &gpus, error);
	return ok || SG_FAIL_IN(error, "--slot %.64s: ", name);
}

/* With no layout of its own, the map has the file's shares. */
static bool build_imported(const struct map_request *request, const struct sg_node *node,
                           struct sg_map *map, bool *is_here, struct sg_error *error)
{
	const struct sg_layout *layout = &request->layout;
	struct sg_import import = {.node_name = request->source_node, .node = &node->scope};
	bool ok = sg_import_file(&import, request->source, error) &&
	          (layout->slots || layout->by_numa || layout->copies
	                   ? sg_layout_deal(layout, &import.gpus, map, error)
	                   : sg_import_add_slots(&import, map, error));

	SG_EACH_GPU(gpu, &import.gpus)
		if (ok && !import.is_foreign && !sg_node_check_usable(node, gpu, error))
			sg_complain("%s", error->text);
	*is_here = !import.is_foreign;
	sg_import_free(&import);
	return ok;
}

static bool build_dealt(const struct map_request *request, const struct sg_node *node,
                        struct sg_map *map, struct sg_error *error)
{
	SG_AUTO_GPUS struct sg_gpus gpus = {0};

	sg_gpus_append_all(&gpus, node->scope.gpus);
	sg_node_keep_usable(node, &gpus);
	SG_EACH_GPU(gpu, &gpus)
		if (request->layout.copies > 1 &&
		    !sg_runtime_devices_check_sharing(&node->query, gpu, error))
			sg_complain("%s", error->text);
	return sg_layout_deal(&request->layout, &gpus, map, error);
}

static bool build(const struct map_request *request, const struct sg_node *node, struct sg_map *map,
                  struct sg_error *error)
{
	bool is_here = true;

	for (int i = 0; i < request->named_count; i++)
		if (!add_named(node, request->named[i], map, error))
			return false;
	if (request->source ? !build_imported(request, node, map, &is_here, error)
	                    : !request->named_count && !build_dealt(request, node, map, error))
		return false;

	/* A broken card is recorded, so that the others keep their indices. */
	SG_EACH_GPU(gpu, &node->all)
		if (is_here && gpu->vendor != SG_OPENCL && !sg_container_lacks(gpu))
			sg_gpus_append(&map->inventory, gpu);
	return true;
}

/* The usual directory does not exist on a new node. */
static void make_usual_directory(const char *output)
{
	SG_AUTO_FREE char *usual = sg_or_die(strdup(sg_map_path(NULL)));

	if (strcmp(output, usual) == 0 && mkdir(dirname(usual), 0755) == 0)
		chmod(usual, 0755);
}

static bool write_map(const struct map_request *request, struct sg_error *error)
{
	struct sg_output_file file;
	SG_AUTO_NODE struct sg_node node = {0};
	struct sg_map map = {0};

	sg_node_load(&node);

	SG_AUTO_FREE char *text =
		build(request, &node, &map, error) ? sg_or_die(sg_map_format(&map)) : NULL;

	sg_map_free(&map);
	if (!text)
		return false;
	if (!request->output || strcmp(request->output, "-") == 0) {
		fputs(text, stdout);
		return true;
	}
	make_usual_directory(request->output);
	return sg_output_file_open(&file, request->output, error) &&
	       sg_output_file_write(&file, text, SG_EVERYONE_READS, error);
}

static int map(int argc, char **argv)
{
	SG_AUTO_FREE char **named = sg_or_die(calloc((size_t)argc, sizeof *named));
	struct map_request request = {.named = named};
	struct sg_error error;

	parse(&request, argc, argv);
	if (request.checked)
		return sg_map_check(request.checked);
	return write_map(&request, &error) ? SG_EXIT_OK
	                                   : SG_EXIT(SG_EXIT_FAILURE, "%s", error.text);
}

SG_COMMAND(map_command) = {
	.name = "map",
	.group = SG_FOR_ADMINS,
	.summary = "write or check the map of slots to GPUs",
	.help = "usage: slotgpu map [--slots N] [--numa] [--divide N | --repeat N] [-o FILE]\n"
		"       slotgpu map --slot NAME=GPUS... [-o FILE]\n"
		"       slotgpu map --from FILE [--node NAME] [-o FILE]\n"
		"       slotgpu map --check FILE\n"
		"Prints a map for this node. With no option, each GPU is a slot: slot1, slot2 and so on.\n"
		"\n"
		"  --slots N         deal the GPUs into N slots\n"
		"  --numa            a slot for each NUMA node; with --slots, keep each slot inside one\n"
		"  --divide N        N slots on each GPU, with an Nth of its memory each\n"
		"  --repeat N        N slots on each GPU, with no cap\n"
		"  --slot NAME=GPUS  a slot with these GPUs, in this order; may be repeated\n"
		"  --from FILE       take the GPUs and their shares from FILE, or - for standard input: the\n"
		"                    output of condor_gpu_discovery or nvidia-smi -L, or a gres.conf\n"
		"  --node NAME       the node whose lines of a gres.conf count, if not this one\n"
		"  -o, --output FILE replace FILE in one step, instead of printing\n"
		"  --check FILE      check FILE against this node, and the policy file too\n"
		"\n"
		"Example: slotgpu map --slots 2 --numa -o /etc/slotgpu/slots.map\n",
	.run = map,
	.letters = ":ho:",
};
