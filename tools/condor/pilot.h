/* What a startd that runs inside a job may hand out. */
#ifndef SG_TOOLS_CONDOR_PILOT_H
#define SG_TOOLS_CONDOR_PILOT_H

#include "core/setup/job_setup.h"

/*
 * Plans `setup` for this process, and returns the marker that its payloads start from, for the
 * caller to free; NULL on failure. Where neither slotgpu nor a scheduler that it knows gives the
 * GPUs, they are those that the runtimes would show this process.
 */
char *sg_pilot_find(struct sg_job_setup *setup, struct sg_error *error);

#endif
