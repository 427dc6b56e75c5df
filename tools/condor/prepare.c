/*
 * slotgpu condor prepare: the starter's hook before a job. The wrapper makes the same checks, but
 * HTCondor 25 looks for a wrapper's error file in a place where no wrapper can write it.
 */
#include <stdio.h>
#include <unistd.h>

#include "condor/commands.h"
#include "condor/knobs.h"
#include "condor/overrides.h"
#include "core/base/text.h"
#include "core/scheduler/ad.h"
#include "launch/launch.h"
#include "util/classad.h"
#include "util/preload.h"

#define BACK_TO_THE_QUEUE 300 /* a lower code would hold the job */

/*
 * A job on a shared card needs the whole drop-in, and `cron` may not have seen a change yet. A
 * drain can replace START too, and then nothing has kept other jobs off this one's cards.
 */
static bool check_sharing(const struct sg_job_setup *setup, struct sg_error *error)
{
	SG_AUTO_FREE char *machine_ad = sg_ad_load(environ, SG_MACHINE_AD);
	SG_AUTO_FREE char *shared = sg_ad_get(machine_ad, SG_AD_SHARED);
	SG_AUTO_FREE char *start = sg_ad_get(machine_ad, "Start");

	if (shared && start && !strstr(start, "SlotgpuFits"))
		return SG_FAIL(
			error,
			"this slot's START lacks slotgpu's rules, so another job may be on its card");
	if (setup->marker.policy.mode != SG_MODE_ENFORCE || setup->assignment.pilot ||
	    (!shared && setup->assignment.shares_per_card <= 1 && !setup->assignment.share.weight))
		return true;

	SG_AUTO_FREE char *knobs = sg_knobs_read(SG_KNOBS_FROM_JOB, error);

	return !sg_overrides_have_drop_in(knobs) ||
	       sg_overrides_find(knobs, error) != SG_OVERRIDDEN_JOBS;
}

static bool check_job(struct sg_error *error)
{
	static struct sg_job_setup setup;
	char library[PATH_MAX];

	if (sg_launch_plan(&(struct sg_settings){0}, &setup) == SG_REFUSED)
		return SG_FAIL(error, "%s", setup.marker.note);
	return !setup.marker.slot.gpus.count ||
	       (check_sharing(&setup, error) &&
	        (setup.marker.policy.mode != SG_MODE_ENFORCE || sg_preload_find(library, error)));
}

static int prepare(int argc, char **argv)
{
	struct sg_error error;

	sg_next_option(argc, argv, SG_NO_OPTIONS);
	sg_expect_no_argument(argc, argv);
	if (check_job(&error))
		return SG_EXIT_OK;
	sg_error_prefix(&error, "slotgpu: ");
	printf("HookStatusCode = %d\n", BACK_TO_THE_QUEUE);
	sg_classad_print_string("HookStatusMessage", error.text);
	return SG_EXIT_OK;
}

const struct sg_command sg_condor_prepare_command = {
	.name = "condor prepare",
	.help = "usage: slotgpu condor prepare\n"
		"HTCondor's starter runs this before each job. It prints nothing if the job's slot can be\n"
		"given, and else the reason, as an ad that sends the job back to the queue.\n"
		"\n"
		"Example: _CONDOR_AssignedGPUs=CUDA1 slotgpu condor prepare\n",
	.run = prepare,
};
