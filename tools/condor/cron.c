/* slotgpu condor cron: the node's health, for the START expression. */
#include <errno.h>
#include <stdio.h>
#include <unistd.h>

#include "condor/cards.h"
#include "condor/commands.h"
#include "core/base/system.h"
#include "core/config/policy.h"
#include "core/setup/slot.h"
#include "query/runtime_devices.h"
#include "records/collection.h"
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

	return sg_policy_load(policy, sg_policy_path(environ), "", &exists, &health->problem) &&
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

static int cron(int argc, char **argv)
{
	struct health health = {0};
	struct sg_policy policy = {0};
	const char *expected = NULL;
	bool collects = false;
	const struct sg_option options[] = {
		{"expect", .text = &expected}, {"collect", .flag = &collects}, {0}};
	struct sg_error error;

	sg_next_option(argc, argv, options);
	sg_expect_no_argument(argc, argv);
	if (collects && !sg_collect(SG_DEFAULT_PAUSE_SECONDS, true, &error))
		sg_complain("%s", error.text);

	bool is_healthy = check_files(&health, &policy);

	if (is_healthy)
		check_cards(&health, expected);

	SG_AUTO_FREE char *lost = sg_or_die(sg_buffer_take(&health.lost));

	/* Only under `enforce` does a fault of ours stop a job. */
	printf("SlotgpuHealthy = %s\n",
	       is_healthy || policy.mode != SG_MODE_ENFORCE ? "true" : "false");
	sg_classad_print_string("SlotgpuLostGPUs", lost);
	sg_classad_print_string("SlotgpuProblem", health.problem.text);
	sg_classad_print_string("SlotgpuVersion", sg_version);
	sg_runtime_query_free(&health.query);
	sg_site_free(&health.site);
	return SG_EXIT_OK;
}

const struct sg_command sg_condor_cron_command = {
	.name = "condor cron",
	.help = "usage: slotgpu condor cron [--expect IDS] [--collect]\n"
		"Prints the node's health as an ad, for HTCondor's STARTD_CRON: SlotgpuHealthy,\n"
		"SlotgpuLostGPUs, SlotgpuProblem and SlotgpuVersion.\n"
		"\n"
		"  --expect IDS  the cards that should be here; by default, those in the map\n"
		"  --collect     also do what `slotgpu collect` does, for a startd that runs jobs as itself\n"
		"\n"
		"Example: slotgpu condor cron --expect GPU-5e1f0c07,GPU-ead1b467\n",
	.run = cron,
};
