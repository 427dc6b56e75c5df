/* slotgpu condor config: prints a drop-in for HTCondor's config.d. */
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "condor/access_point.h"
#include "condor/drop_in.h"
#include "condor/knobs.h"
#include "condor/overrides.h"
#include "condor/slivers.h"
#include "core/base/system.h"
#include "core/state/state.h"
#include "query/runtime_devices.h"
#include "util/cli.h"
#include "util/output_file.h"

#define JOBS_ON_A_CARD 8 /* by memory, unless --repeat says otherwise */
#define MOST_CPUS_PER_GPU 1024

struct condor_request {
	struct sg_drop_in drop_in;
	const char *shared, *output;
	bool is_pilot, is_submit;

	/* What is found on the way. */
	struct sg_node node;
	struct sg_condor_site site;
	struct sg_pilot pilot;
};

/* ---- Options ---- */

static void check_wrapper(const char *path)
{
	if (*path && (*path != '/' || access(path, X_OK) != 0))
		sg_usage_error("--wrapper takes the absolute path of a program, and '%s' is none",
		               path);
}

static int parse_mib(const char *text)
{
	struct sg_error error;
	uint64_t bytes;

	if (!sg_size_parse(text, &bytes, &error))
		sg_usage_error("--memory-per-gpu: %s", error.text);
	return (int)sg_min(sg_max(bytes / SG_MIB, 1), INT_MAX / SG_MAX_GPUS);
}

static void check_options(const struct condor_request *request)
{
	const struct sg_condor_slots *slots = &request->drop_in.slots;

	if (request->is_submit &&
	    (slots->layout || slots->shares || slots->is_packed || slots->has_backfill ||
	     request->shared || request->is_pilot || request->drop_in.site_wrapper))
		sg_usage_error("--submit goes with no other option than -o");
	if ((slots->layout == SG_BY_MEMORY || request->shared) && slots->divides)
		sg_usage_error(
			"--%s does not go with --divide; --repeat N sets the most jobs on a card",
			request->shared ? "share" : "by-memory");
	if (request->shared && (slots->layout == SG_STATIC || slots->layout == SG_BY_MEMORY))
		sg_usage_error("--share goes with neither --static nor --by-memory");
	if (slots->has_backfill && (slots->layout || request->shared))
		sg_usage_error(
			"--backfill goes with no other layout than --divide or --repeat; with the others, give jobs `class = backfill` in the policy");
	if ((slots->cpus_per_gpu || slots->mib_per_gpu) && slots->layout != SG_BY_NUMA)
		sg_usage_error("--%s-per-gpu goes with --numa",
		               slots->cpus_per_gpu ? "cpus" : "memory");
}

static void parse(struct condor_request *request, int argc, char **argv)
{
	struct sg_condor_slots *slots = &request->drop_in.slots;
	const struct sg_option options[] = {
		{"share", .text = &request->shared},
		{"static", .key = SG_STATIC},
		{"by-memory", .key = SG_BY_MEMORY},
		{"numa", .key = SG_BY_NUMA},
		{"cpus-per-gpu", .count = &slots->cpus_per_gpu, .most = MOST_CPUS_PER_GPU},
		{"memory-per-gpu", .key = 'm', .has_arg = required_argument},
		{"divide", .key = 'd', .has_arg = required_argument, .flag = &slots->divides},
		{"repeat", .key = 'r', .has_arg = required_argument},
		{"packed", .flag = &slots->is_packed},
		{"backfill", .flag = &slots->has_backfill},
		{"wrapper", .key = 'w', .text = &request->drop_in.site_wrapper},
		{"pilot", .flag = &request->is_pilot},
		{"submit", .flag = &request->is_submit},
		{"output", .key = 'o', .text = &request->output},
		{0},
	};

	for (int key; (key = sg_next_option(argc, argv, options));) {
		if (key == 'd' || key == 'r')
			sg_option_shares(key == 'd', SG_MOST_SHARES, &slots->shares);
		else if (key == 'w')
			check_wrapper(optarg);
		else if (key == 'm')
			slots->mib_per_gpu = parse_mib(optarg);
		else if (key != 'o' && slots->layout != SG_AS_THEY_ARE)
			sg_usage_error("give only one of --static, --by-memory and --numa");
		else if (key != 'o')
			slots->layout = (enum sg_condor_layout)key;
	}
	sg_expect_no_argument(argc, argv);
	check_options(request);
}

/* ---- The cards ---- */

/* Each name by itself, as they may be of both vendors. */
static bool find_shared(const char *list, struct sg_condor_slots *slots, struct sg_error *error)
{
	SG_EACH_PART(name, list, ",") {
		SG_AUTO_GPUS struct sg_gpus named = {0};

		if (sg_same_word(name, "all"))
			sg_gpus_append_all(&named, &slots->cards);
		else if (!sg_names_resolve(&slots->node->scope, name, 0, &named, NULL, error))
			return SG_FAIL_IN(error, "--share %.100s: ", list);
		SG_EACH_GPU(gpu, &named) {
			if (!sg_gpus_find(&slots->cards, gpu->id))
				return SG_FAIL(
					error,
					"--share names the GPU %s, which this startd does not offer",
					gpu->id);
			if (!sg_gpus_find(&slots->shared, gpu->id))
				sg_gpus_append(&slots->shared,
				               sg_gpus_find(&slots->cards, gpu->id));
		}
	}
	if (slots->cards.count > SG_MOST_SLIVER_CARDS)
		return SG_FAIL(
			error,
			"--share takes a node with at most %d GPUs, and this one has %d; use --by-memory",
			SG_MOST_SLIVER_CARDS, slots->cards.count);
	return slots->shared.count || SG_FAIL(error, "--share names no GPU; see `slotgpu list`");
}

static bool find_cards(struct condor_request *request, struct sg_error *error)
{
	struct sg_condor_slots *slots = &request->drop_in.slots;
	const struct sg_slot *own = &request->pilot.setup.marker.slot;
	SG_AUTO_FREE char *only = request->is_pilot ? sg_gpus_ids(&own->gpus) : NULL;
	struct sg_inventory_flags flags = request->site.flags;

	sg_node_load(&request->node);
	if (!request->is_pilot && request->node.scope.is_job)
		return SG_FAIL(error,
		               "this runs inside a job; for a startd that does too, add --pilot");
	flags.only = only ?: flags.only;
	sg_inventory_flags_cards(&flags, &request->node, &slots->cards);
	slots->node = &request->node;
	slots->pilot_cap = own->limits;
	if (request->shared && !find_shared(request->shared, slots, error))
		return false;
	if (!sg_condor_site_keep(&request->site, slots, error))
		return false;
	if (!slots->shares)
		slots->shares =
			slots->layout == SG_BY_MEMORY || request->shared ? JOBS_ON_A_CARD : 1;
	if (!slots->cards.count && (slots->layout != SG_AS_THEY_ARE || slots->has_backfill))
		return SG_FAIL(error, "there is no GPU to make slots from; see `slotgpu list`");
	SG_EACH_GPU(card, &slots->cards)
		if ((sg_condor_slots_copies(slots, card) > 1 || slots->has_backfill) &&
		    !sg_runtime_devices_check_sharing(&request->node.query, card, error))
			return false;
	return true;
}

/* ---- Writing ---- */

static void warn_without_state(const struct sg_condor_site *site)
{
	SG_AUTO_FREE char *named = sg_knobs_get(site->knobs, "STARTD", "SLOTGPU_STATE_DIR");
	const char *directory = *named ? named : site->files[SG_SITE_STATE];
	char usual[PATH_MAX];

	if (!directory && sg_state_path(SG_STATE_NODE, environ, usual))
		directory = usual;
	if (directory && access(directory, F_OK) != 0)
		sg_complain("this node needs a state directory; run: install -d -m 1777 %s",
		            directory);
}

static bool write_for_node(struct condor_request *request, struct sg_buffer *out,
                           struct sg_error *error)
{
	request->drop_in.site = &request->site;
	request->drop_in.pilot = request->is_pilot ? &request->pilot : NULL;
	if ((request->is_pilot && !sg_pilot_find(&request->pilot, error)) ||
	    !sg_condor_site_read(&request->site, request->is_pilot, error) ||
	    !find_cards(request, error) || !sg_drop_in_write(&request->drop_in, out, error))
		return false;
	if (!request->is_pilot)
		warn_without_state(&request->site);
	return true;
}

static bool write_file(const struct condor_request *request, const char *text,
                       struct sg_error *error)
{
	struct sg_output_file file;

	if (!sg_output_file_open(&file, request->output, error) ||
	    !sg_output_file_write(&file, text, SG_EVERYONE_READS, error))
		return false;

	SG_AUTO_FREE char *knobs = request->is_submit || request->is_pilot
	                                   ? NULL
	                                   : sg_knobs_read(SG_KNOBS_IN_FORCE, error);

	if (sg_overrides_have_drop_in(knobs) && sg_overrides_find(knobs, error))
		sg_complain("%s; the drop-in must be read after that file", error->text);
	return true;
}

static int config(int argc, char **argv)
{
	static struct condor_request request;
	struct sg_buffer out = {0};
	struct sg_error error;

	sg_buffer_add(&out, "# Written by: slotgpu condor");
	for (int i = 0; i < argc; i++) {
		SG_AUTO_FREE char *word = sg_text("%s", argv[i]);

		sg_make_printable(word);
		sg_buffer_add(&out, " %s", word);
	}
	sg_buffer_add(&out, "\n");
	parse(&request, argc, argv);
	if (request.is_submit)
		sg_access_point_write(&out);

	bool ok = request.is_submit || write_for_node(&request, &out, &error);
	SG_AUTO_FREE char *text = sg_or_die(sg_buffer_take(&out));

	if (ok && request.output)
		ok = write_file(&request, text, &error);
	else if (ok)
		fputs(text, stdout);
	sg_gpus_free(&request.drop_in.slots.cards);
	sg_gpus_free(&request.drop_in.slots.shared);
	sg_condor_site_free(&request.site);
	sg_pilot_free(&request.pilot);
	sg_node_free(&request.node);
	return ok ? SG_EXIT_OK : SG_EXIT(SG_EXIT_FAILURE, "%s", error.text);
}

const struct sg_command sg_condor_config_command = {
	.name = "condor config",
	.help = "usage: slotgpu condor config [--share GPUS] [--numa] [OPTION]...\n"
		"       slotgpu condor config [--static | --by-memory | --numa] [--divide N | --repeat N] [OPTION]...\n"
		"       slotgpu condor config --submit [-o FILE]\n"
		"Prints a drop-in for HTCondor's config.d that fits this node. With no option, jobs get whole\n"
		"GPUs in the slots that the node already has. A setting of the site's that it would override\n"
		"is an error.\n"
		"\n"
		"  --share GPUS           these cards, or all, also serve slivers to jobs that ask for memory\n"
		"  --static               a static slot for each GPU, or for each share of one\n"
		"  --by-memory            a slot for each card, whose jobs get the GPU memory that they ask for\n"
		"  --numa                 for each NUMA node, a slot for GPU jobs and one for CPU jobs\n"
		"  --cpus-per-gpu N       with --numa, the CPUs of the first; by default it has half\n"
		"  --memory-per-gpu SIZE  with --numa, its RAM; by default that follows its CPUs\n"
		"  --divide N             each card is N shares, with an Nth of its memory each\n"
		"  --repeat N             the same with no cap; or the most jobs on a card that has slivers (8)\n"
		"  --packed               fill one card's shares before the next one's\n"
		"  --backfill             also a slot on each card for jobs that run while its owners are idle\n"
		"  --wrapper PATH         the site's own job wrapper; by default, the one that HTCondor has now\n"
		"  --pilot                for a startd that runs inside this job, without root\n"
		"  --submit               print the few lines for an access point instead\n"
		"  -o, --output FILE      replace this file in one step, instead of printing\n"
		"\n"
		"Example: slotgpu condor config --share all -o /etc/condor/config.d/90-slotgpu\n",
	.run = config,
	.letters = ":ho:",
};
