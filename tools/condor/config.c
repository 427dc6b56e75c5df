/* slotgpu condor config: prints a drop-in for HTCondor's config.d. */
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "condor/drop_in.h"
#include "core/base/system.h"
#include "core/state/state.h"
#include "launch/launch.h"
#include "query/runtime_devices.h"
#include "util/array.h"
#include "util/cli.h"

#define JOBS_ON_A_CARD 8 /* by memory, unless --repeat says otherwise */
#define MOST_CPUS_PER_GPU 1024

struct condor_request {
	struct sg_drop_in drop_in;
	bool is_pilot, is_submit;
};

static void check_wrapper(const char *path)
{
	if (*path && (*path != '/' || access(path, X_OK) != 0))
		sg_usage_error("--wrapper takes the absolute path of a program, and '%s' is none",
		               path);
}

static void parse(struct condor_request *request, int argc, char **argv)
{
	struct sg_drop_in *drop_in = &request->drop_in;
	struct sg_condor_slots *slots = &drop_in->slots;
	const struct sg_option options[] = {
		{"static", .key = SG_STATIC},
		{"by-memory", .key = SG_BY_MEMORY},
		{"numa", .key = SG_BY_NUMA},
		{"cpus-per-gpu", .count = &slots->cpus_per_gpu, .most = MOST_CPUS_PER_GPU},
		{"divide", .key = 'd', .has_arg = required_argument, .flag = &drop_in->divides},
		{"repeat", .key = 'r', .has_arg = required_argument},
		{"packed", .flag = &drop_in->is_packed},
		{"wrapper", .key = 'w', .text = &drop_in->site_wrapper},
		{"pilot", .flag = &request->is_pilot},
		{"submit", .flag = &request->is_submit},
		{0},
	};

	for (int key; (key = sg_next_option(argc, argv, options));) {
		if (key == 'd' || key == 'r')
			sg_option_shares(key == 'd', SG_MOST_SHARES, &slots->shares);
		else if (key == 'w')
			check_wrapper(optarg);
		else if (slots->layout != SG_AS_THEY_ARE)
			sg_usage_error("give only one of --static, --by-memory and --numa");
		else
			slots->layout = (enum sg_condor_layout)key;
	}
	sg_expect_no_argument(argc, argv);
	if (request->is_submit && argc > 2)
		sg_usage_error("--submit goes with no other option");
	if (slots->layout == SG_BY_MEMORY && drop_in->divides)
		sg_usage_error(
			"--by-memory does not go with --divide; --repeat N sets the most jobs on a card");
	if (slots->cpus_per_gpu && slots->layout != SG_BY_NUMA)
		sg_usage_error("--cpus-per-gpu goes with --numa");
	slots->shares = slots->shares ?: slots->layout == SG_BY_MEMORY ? JOBS_ON_A_CARD : 1;
}

/* ---- What a startd that runs inside a job may hand out ---- */

static int by_runtime_index(const void *a, const void *b)
{
	return ((const struct sg_gpu *)a)->runtime_index -
	       ((const struct sg_gpu *)b)->runtime_index;
}

static void add_visible(const struct sg_gpus *node, enum sg_vendor vendor, struct sg_gpus *gpus)
{
	SG_AUTO_GPUS struct sg_gpus open = {0};
	struct sg_variables own;
	struct sg_visible visible;

	SG_EACH_GPU(gpu, node)
		if (gpu->vendor == vendor && open.count < SG_MAX_GPUS && sg_gpu_can_open(gpu))
			sg_gpus_append(&open, gpu);
	if (!open.count)
		return;
	SG_SORT(&open, by_runtime_index);
	sg_visibility_own(environ, &(struct sg_variables){0}, &own);
	sg_visibility_resolve(&open, &own, SG_READ_RUNTIME, false, &visible);
	for (int i = 0; i < visible.program.count; i++) {
		const struct sg_gpu *gpu = &open.at[visible.program.at[i]];

		if (!sg_gpus_find(gpus, gpu->id))
			sg_gpus_append(gpus, gpu);
	}
}

static bool take_visible(struct sg_job_setup *setup, struct sg_error *error)
{
	struct sg_gpus *gpus = &setup->marker.slot.gpus;

	sg_site_free(&setup->site);
	if (!sg_policy_load(&setup->marker.policy, sg_policy_path(environ), "",
	                    &setup->has_policy_file, error) ||
	    !sg_site_load(&setup->site, sg_map_path(environ), NULL, error))
		return false;
	SG_EACH_VENDOR(vendor)
		if (!gpus->count)
			add_visible(&setup->site.gpus, vendor, gpus);
	return true;
}

/*
 * Plans `setup` for this process, and returns the marker that its payloads start from, for the
 * caller to free; NULL on failure. Where neither slotgpu nor a scheduler that it knows gives the
 * GPUs, they are those that the runtimes would show this process.
 */
static char *find_pilot(struct sg_job_setup *setup, struct sg_error *error)
{
	static char *const no_variables[] = {NULL};
	enum sg_job_setup_outcome outcome = sg_launch_plan(&(struct sg_settings){0}, setup);

	if (outcome == SG_REFUSED) {
		SG_COPY(error->text, setup->marker.note);
		return NULL;
	}
	if (outcome == SG_NO_JOB && !take_visible(setup, error))
		return NULL;

	SG_AUTO_FREE char *text = sg_or_die(sg_marker_encode(&setup->marker, no_variables));

	return sg_text("%s", strchr(text, '=') + 1);
}

/* ---- Printing ---- */

static void warn_without_state(void)
{
	char directory[PATH_MAX];

	if (sg_state_path(SG_STATE_NODE, environ, directory) && access(directory, F_OK) != 0)
		sg_complain(
			"jobs of different users cannot take turns until you run: install -d -m 1777 %s",
			directory);
}

static bool write_for_node(struct condor_request *request, struct sg_buffer *out,
                           struct sg_error *error)
{
	static struct sg_job_setup pilot;
	struct sg_drop_in drop_in = request->drop_in;
	SG_AUTO_NODE struct sg_node node = {0};
	SG_AUTO_FREE char *marker = request->is_pilot ? find_pilot(&pilot, error) : NULL;

	if (request->is_pilot && !marker)
		return false;

	SG_AUTO_FREE char *only = marker ? sg_gpus_ids(&pilot.marker.slot.gpus) : NULL;
	SG_AUTO_GPUS struct sg_gpus cards = {0};

	sg_node_load(&node);
	sg_cards_find(&node, only, &cards);
	drop_in.pilot = marker;
	drop_in.slots.node = &node;
	drop_in.slots.cards = cards;
	drop_in.slots.pilot_cap = pilot.marker.slot.limits;
	if (!marker && node.scope.is_job)
		return SG_FAIL(error,
		               "this runs inside a job; for a startd that does too, add --pilot");
	if (!cards.count && drop_in.slots.layout != SG_AS_THEY_ARE)
		return SG_FAIL(error, "there is no GPU to make slots from; see `slotgpu list`");
	SG_EACH_GPU(card, &cards)
		if (drop_in.slots.shares > 1 &&
		    !sg_runtime_devices_check_sharing(&node.query, card, error))
			return false;
	if (!sg_drop_in_write(&drop_in, out, error))
		return false;
	if (!marker)
		warn_without_state();
	return true;
}

static int config(int argc, char **argv)
{
	struct condor_request request = {0};
	struct sg_buffer out = {0};
	struct sg_error error;

	parse(&request, argc, argv);
	sg_buffer_add(&out, "# Written by: slotgpu condor");
	for (int i = 0; i < argc; i++)
		sg_buffer_add(&out, " %s", argv[i]);
	sg_buffer_add(&out, "\n");
	if (request.is_submit)
		sg_drop_in_write_submit(&out);

	bool ok = request.is_submit || write_for_node(&request, &out, &error);
	SG_AUTO_FREE char *text = sg_or_die(sg_buffer_take(&out));

	if (!ok)
		return SG_EXIT(SG_EXIT_FAILURE, "%s", error.text);
	fputs(text, stdout);
	return SG_EXIT_OK;
}

const struct sg_command sg_condor_config_command = {
	.name = "condor config",
	.help = "usage: slotgpu condor config [--static | --by-memory | --numa] [--divide N | --repeat N] [OPTION]...\n"
		"       slotgpu condor config --submit\n"
		"Prints a drop-in for HTCondor's config.d that fits this node. With no option, jobs get whole\n"
		"GPUs in the slots that the node already has.\n"
		"\n"
		"  --static          a static slot for each GPU, or for each share of one\n"
		"  --by-memory       a job gets the GPU memory that it asks for, on one card\n"
		"  --numa            for each NUMA node, a slot for GPU jobs and one for CPU jobs\n"
		"  --cpus-per-gpu N  with --numa, the CPUs of the first; by default it has half\n"
		"  --divide N        each card is N shares, with an Nth of its memory each\n"
		"  --repeat N        the same with no cap; with --by-memory, the most jobs on a card (8)\n"
		"  --packed          fill one card's shares before the next one's\n"
		"  --wrapper PATH    the site's own job wrapper; by default, the one that HTCondor has now\n"
		"  --pilot           for a startd that runs inside this job, without root\n"
		"  --submit          print the few lines for an access point instead\n"
		"\n"
		"Example: slotgpu condor config --divide 4 >/etc/condor/config.d/90-slotgpu\n",
	.run = config,
};
