/* Starting a job from the command's side: what `run` and HTCondor's wrapper share. */
#pragma once

#include <jansson.h>

#include "core/setup/job_setup.h"

/* As sg_job_setup_plan, but asks the runtimes where sysfs is not enough. `setup` starts as 0. */
enum sg_job_setup_outcome sg_launch_plan(const struct sg_settings *settings,
                                         struct sg_job_setup *setup);

/*
 * Gives this process the job's environment, with the shim. Returns the path of the innermost ledger
 * that it has entered, or NULL.
 */
const char *sg_launch_commit(struct sg_job_setup *setup, enum sg_job_setup_outcome outcome,
                             const char *library);

/* The record of the job that this process started, were it to end now. NULL on failure. */
json_t *sg_launch_record(const char *ledger_path, struct sg_error *error);

/* The same once its command has ended. Notes the end, and prints the policy's summary. */
json_t *sg_launch_finish(const struct sg_job_setup *setup, const char *ledger_path,
                         struct sg_error *error);

bool sg_launch_wants_summary(const struct sg_job_setup *setup);
