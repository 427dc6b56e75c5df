/* slotgpu condor cron: the node's health, for the START expression. */
#include <stdio.h>
#include <unistd.h>

#include "condor/cards.h"
#include "condor/commands.h"
#include "condor/knobs.h"
#include "condor/lost.h"
#include "condor/overrides.h"
#include "core/base/system.h"
#include "core/scheduler/ad.h"
#include "records/collection.h"
#include "records/health.h"
#include "util/classad.h"

static void check_card(struct sg_health *health, const char *id, struct sg_buffer *lost)
{
	const char *why = sg_health_why_lost(health, sg_cards_named(&health->site.gpus, id));

	if (why && !health->problem.text[0])
		sg_error_set(&health->problem, "the GPU %s is lost: %s", id, why);
	if (why)
		sg_buffer_add(lost, "%s%s", lost->length ? "," : "", id);
}

/* Without a list, the cards that should be here are those that the map recorded. */
static char *find_lost(struct sg_health *health, const char *expected)
{
	const struct sg_node recorded = {.all = health->site.map.inventory};
	struct sg_buffer lost = {0};
	char id[SG_ID_SIZE];

	sg_health_ask_driver(health);
	SG_EACH_GPU(gpu, expected ? &(struct sg_gpus){0} : &recorded.all) {
		sg_cards_id(&recorded, gpu, SG_ID_SHORT, id);
		check_card(health, id, &lost);
	}
	SG_EACH_PART(name, expected ?: "", ", ")
		if (*name && !sg_names_mean_none(name))
			check_card(health, name, &lost);
	return sg_or_die(sg_buffer_take(&lost));
}

/* Returns whether jobs can run as the drop-in means them to. */
static bool check_drop_in(struct sg_health *health, const char *knobs)
{
	struct sg_error problem;
	enum sg_override harm = sg_overrides_find(knobs, &problem);

	if (harm)
		sg_health_add_problem(health, problem.text);
	return harm != SG_OVERRIDDEN_JOBS;
}

static void take_offline(struct sg_health *health, const char *path, const char *lost,
                         const char *knobs)
{
	SG_AUTO_FREE char *directory = sg_knobs_get(knobs, "STARTD", "SBIN");
	SG_AUTO_FREE char *reconfig =
		sg_text("%s%scondor_reconfig", directory, *directory ? "/" : "");
	struct sg_error error;

	if (!sg_lost_take_offline(path, lost, reconfig, &error))
		sg_health_add_problem(health, error.text);
}

/* Only the startd knows which layout it has started with, so that problem is an expression. */
static void print_problem(const struct sg_health *health, const char *knobs)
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
	struct sg_health health = {0};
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

	bool is_healthy = sg_health_check_files(&health);
	SG_AUTO_FREE char *lost = is_healthy ? find_lost(&health, expected) : sg_text("%s", "");
	SG_AUTO_FREE char *knobs = expected ? sg_knobs_read(SG_KNOBS_IN_FORCE, &error) : NULL;

	if (is_healthy && lost_file)
		take_offline(&health, lost_file, lost, knobs);
	is_healthy &= sg_health_check_state(&health);

	/* A drop-in gives --lost, so with it one must be in force. */
	if (sg_overrides_have_drop_in(knobs) || (lost_file && knobs && *knobs))
		is_healthy &= check_drop_in(&health, knobs);

	/* Only under `enforce` does a fault of ours stop a job. */
	printf("SlotgpuHealthy = %s\n",
	       is_healthy || health.policy.mode != SG_MODE_ENFORCE ? "true" : "false");
	sg_classad_print_string("SlotgpuLostGPUs", lost);
	print_problem(&health, knobs);
	sg_classad_print_string("SlotgpuMode", sg_mode_words[health.policy.mode]);
	sg_classad_print_string("SlotgpuVersion", sg_version);
	sg_health_free(&health);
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
