/* Finds a running job on this node by the id that its scheduler's commands print. */
#pragma once

#include "records/ledger_copy.h"

struct sg_running_job {
	char path[PATH_MAX]; /* of its ledger */
	uid_t owner;
};

/* Fails unless exactly one job fits, and this user may read its ledger. */
bool sg_running_job_find(struct sg_running_job *job, const char *id, struct sg_error *error);
