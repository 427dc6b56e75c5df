/* slotgpu condor cron: the node's health, for the START expression. */
#include <errno.h>
#include <stdio.h>
#include <unistd.h>

#include "condor/cards.h"
#include "condor/commands.h"
#include "condor/knobs.h"
#include "condor/lost.h"
#include "condor/overrides.h"
#include "core/base/system.h"
#include "core/config/policy.h"
#include "core/scheduler/ad.h"
#include "core/setup/slot.h"
#include "query/runtime_devices.h"
#include "records/collection.h"
#include "records/state_check.h"
#include "util/classad.h"
#include "util/preload.h"

struct health {
	struct sg_site site;
	struct sg_runtime_query query;
	struct sg_buffer lost;
	struct sg_error problem; /* the first */
};

/* What would stop every GPU job. */
static bool check_files(struct health *health, struct sg_policy *policy)
{
	char library[PATH_MAX];
	bool exists;

	return sg_policy_load(policy, sg_policy_path(environ), NULL, &exists, &health->problem) &&
	       sg_site_load(&health->site, sg_map_path(environ), NULL, &health->problem) &&
	       sg_preload_find(library, &health->problem);
}

/* A card that has fallen off the bus keeps its files, and only the driver knows. */
static const char *why_lost(const struct health *health, const struct sg_gpu *gpu)
{
	if (!gpu)
		return "the kernel does not list it";

	/* HTCondor's own account need not be allowed to use the card. */
	if (!sg_gpu_can_open(gpu) && errno != EACCES && errno != EPERM)
		return "its device file is missing";
	if (gpu->vendor == SG_AMD && access("/dev/kfd", F_OK) != 0)
		return "/dev/kfd is missing";
	if (gpu->vendor != SG_NVIDIA)
		return NULL;
	if (!health->query.has_answered[SG_API_NVML])
		return "its driver does not answer";
	return health->query.count && sg_gpu_can_open(gpu) &&
	                       !sg_runtime_devices_find(&health->query, SG_API_NVML, gpu)
	               ? "its driver does not list it"
	               : NULL;
}

static void check_card(struct health *health, const char *id)
{
	const char *why = why_lost(health, sg_cards_named(&health->site.gpus, id));

	if (why && !health->problem.text[0])
		sg_error_set(&health->problem, "the GPU %s is lost: %s", id, why);
	if (why)
		sg_buffer_add(&health->lost, "%s%s", health->lost.length ? "," : "", id);
}

/* Without a list, the cards that should be here are those that the map recorded. */
static void check_cards(struct health *health, const char *expected)
{
	const struct sg_node recorded = {.all = health->site.map.inventory};
	char id[SG_ID_SIZE];

	sg_runtime_query_run(&health->query, 1u << SG_API_NVML, &health->site.gpus);
	sg_runtime_devices_complete(&health->query, &health->site.gpus);
	SG_EACH_GPU(gpu, expected ? &(struct sg_gpus){0} : &recorded.all) {
		sg_cards_id(&recorded, gpu, SG_ID_SHORT, id);
		check_card(health, id);
	}
	SG_EACH_PART(name, expected ?: "", ", ")
		if (*name && !sg_names_mean_none(name))
			check_card(health, name);
}

static void add_problem(struct health *health, const char *text)
{
	if (health->problem.text[0])
		sg_error_prefix(&health->problem, "%s; ", text);
	else
		SG_COPY(health->problem.text, text);
}

/* Without it, jobs take no turns and their records may be lost. */
static bool check_state(struct health *health)
{
	struct sg_error problem;

	if (sg_state_check(&problem))
		return true;
	add_problem(health, problem.text);
	return false;
}

/* Returns whether jobs can run as the drop-in means them to. */
static bool check_drop_in(struct health *health, const char *knobs)
{
	struct sg_error problem;
	enum sg_override harm = sg_overrides_find(knobs, &problem);

	if (harm)
		add_problem(health, problem.text);
	return harm != SG_OVERRIDDEN_JOBS;
}

static void take_offline(struct health *health, const char *path, const char *lost,
                         const char *knobs)
{
	SG_AUTO_FREE char *directory = sg_knobs_get(knobs, "STARTD", "SBIN");
	SG_AUTO_FREE char *reconfig =
		sg_text("%s%scondor_reconfig", directory, *directory ? "/" : "");
	struct sg_error error;

	if (!sg_lost_take_offline(path, lost, reconfig, &error))
		add_problem(health, error.text);
}

/* Only the startd knows which layout it has started with, so that problem is an expression. */
static void print_problem(const struct health *health, const char *knobs)
{
	SG_AUTO_FREE char *layout = sg_knobs_get(knobs, "STARTD", "SLOTGPU_LAYOUT");

	if (health->problem.text[0] || !*layout)
		sg_classad_print_string("SlotgpuProblem", health->problem.text);
	else
		printf("SlotgpuProblem = " SG_AD_LAYOUT " is \"%s\" ? \"\" : \"" SG_RESTART_NEEDED
		       "\"\n",
		       layout);
}

static int cron(int argc, char **argv)
{
	struct health health = {0};
	struct sg_policy policy = {0};
	const char *expected = NULL, *lost_file = NULL;
	bool collects = false;
	const struct sg_option options[] = {{"expect", .text = &expected},
	                                    {"lost", .text = &lost_file},
	                                    {"collect", .flag = &collects},
	                                    {0}};
	struct sg_error error;

	sg_next_option(argc, argv, options);
	sg_expect_no_argument(argc, argv);
	if (collects && !sg_collect(SG_DEFAULT_PAUSE_SECONDS, true, &error))
		sg_complain("%s", error.text);

	bool is_healthy = check_files(&health, &policy);

	if (is_healthy)
		check_cards(&health, expected);

	SG_AUTO_FREE char *lost = sg_or_die(sg_buffer_take(&health.lost));
	SG_AUTO_FREE char *knobs = expected ? sg_knobs_read(SG_KNOBS_IN_FORCE, &error) : NULL;

	if (is_healthy && lost_file)
		take_offline(&health, lost_file, lost, knobs);
	is_healthy &= check_state(&health);

	/* A drop-in gives --lost, so with it one must be in force. */
	if (sg_overrides_have_drop_in(knobs) || (lost_file && knobs && *knobs))
		is_healthy &= check_drop_in(&health, knobs);

	/* Only under `enforce` does a fault of ours stop a job. */
	printf("SlotgpuHealthy = %s\n",
	       is_healthy || policy.mode != SG_MODE_ENFORCE ? "true" : "false");
	sg_classad_print_string("SlotgpuLostGPUs", lost);
	print_problem(&health, knobs);
	sg_classad_print_string("SlotgpuMode", sg_mode_words[policy.mode]);
	sg_classad_print_string("SlotgpuVersion", sg_version);
	sg_runtime_query_free(&health.query);
	sg_site_free(&health.site);
	return SG_EXIT_OK;
}

const struct sg_command sg_condor_cron_command = {
	.name = "condor cron",
	.help = "usage: slotgpu condor cron [--expect IDS] [--lost FILE] [--collect]\n"
		"Prints the node's health as an ad, for HTCondor's STARTD_CRON: SlotgpuHealthy,\n"
		"SlotgpuLostGPUs, SlotgpuProblem, SlotgpuMode and SlotgpuVersion.\n"
		"\n"
		"  --expect IDS  the cards that should be here; by default, those in the map\n"
		"  --lost FILE   note the lost cards there, and reconfigure the startd when they change\n"
		"  --collect     also do what `slotgpu collect` does, for a startd that runs jobs as itself\n"
		"\n"
		"Example: slotgpu condor cron --expect GPU-5e1f0c07,GPU-ead1b467\n",
	.run = cron,
};
