/* What a startd that runs inside a job may hand out, and where it keeps its payloads' state. */
#pragma once

#include "core/setup/job_setup.h"

/* Starts as {0}. The texts are values for HTCondor's configuration. */
struct sg_pilot {
	struct sg_job_setup setup;
	char *marker;          /* that its payloads start from */
	char *state_directory; /* NULL for the node's */
};

/*
 * Where neither slotgpu nor a scheduler that it knows gives the GPUs, they are those that the
 * runtimes would show this process. Free the pilot whatever the result.
 */
bool sg_pilot_find(struct sg_pilot *pilot, struct sg_error *error);
void sg_pilot_free(struct sg_pilot *pilot);
