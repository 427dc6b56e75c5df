/* Decides whether a job is over. One that has steps may have no process for a while. */
#pragma once

#include "records/key_set.h"
#include "records/ledger_copy.h"

/* Set `pause_seconds`; the rest starts as zeros. */
struct sg_steps {
	double pause_seconds;
	struct sg_key_set slurm_jobs;
	bool knows_slurm_jobs;
};

/* Whether the job of the open ledger at `path` runs, or may start another step. */
bool sg_steps_may_go_on(struct sg_steps *steps, const char *path, struct sg_ledger_copy *copy);

void sg_steps_free(struct sg_steps *steps);
