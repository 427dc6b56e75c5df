/* The running job that `set`, `pause`, `park` or `resume` changes. */
#pragma once

#include "records/running_job.h"

struct sg_controlled_job {
	struct sg_running_job job;
	const char *id; /* as it was typed */
	struct sg_ledger *ledger;
	struct sg_control *control;
	bool is_by_root;
};

/* Takes the one argument that follows the options. Ends the program if that job cannot be changed.
 */
void sg_target_open(struct sg_controlled_job *target, int argc, char **argv);

/* Tells the job's processes, and the other users, that its control has changed. */
void sg_target_publish(const struct sg_controlled_job *target);
