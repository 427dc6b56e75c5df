/*
 * slotgpu condor prepare: the starter's hook before a job. The wrapper makes the same checks, but
 * HTCondor 25 looks for a wrapper's error file in a place where no wrapper can write it.
 */
#include <stdio.h>

#include "condor/commands.h"
#include "core/base/text.h"
#include "launch/launch.h"
#include "util/classad.h"
#include "util/preload.h"

#define BACK_TO_THE_QUEUE 300 /* a lower code would hold the job */

static int prepare(int argc, char **argv)
{
	static struct sg_job_setup setup;
	char library[PATH_MAX];
	struct sg_error error;

	sg_next_option(argc, argv, SG_NO_OPTIONS);
	sg_expect_no_argument(argc, argv);
	if (sg_launch_plan(&(struct sg_settings){0}, &setup) == SG_REFUSED)
		SG_COPY(error.text, setup.marker.note);
	else if (!setup.marker.slot.gpus.count || setup.marker.policy.mode != SG_MODE_ENFORCE ||
	         sg_preload_find(library, &error))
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
