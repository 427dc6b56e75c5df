/* Decides whether a job is over. One that has steps may have no process for a while. */
#pragma once

#include "records/ledger_copy.h"

struct sg_steps {
	double pause_seconds; /* to wait for a job's next step where Slurm cannot be asked */
	uint64_t asking_ns;   /* spent on Slurm so far; starts as 0 */
};

/*
 * Whether the job of the open ledger at `path` runs, or may start another step. If Slurm says when
 * it ended, the ledger and the copy get that time.
 */
bool sg_steps_may_go_on(struct sg_steps *steps, const char *path, struct sg_ledger_copy *copy);
