/* slotgpu condor config: prints a drop-in for HTCondor's config.d. */
#include <stdio.h>
#include <unistd.h>

#include "condor/commands.h"
#include "condor/drop_in.h"
#include "condor/pilot.h"
#include "core/base/system.h"
#include "core/state/state.h"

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
	SG_AUTO_FREE char *marker = request->is_pilot ? sg_pilot_find(&pilot, error) : NULL;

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
