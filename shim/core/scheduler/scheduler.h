/* What HTCondor or Slurm tells a job about itself. */
#ifndef SG_SCHEDULER_SCHEDULER_H
#define SG_SCHEDULER_SCHEDULER_H

#include "core/config/map.h"

#define SG_JOB_ID_SIZE 256
#define SG_USER_SIZE 64

enum sg_scheduler_kind { SG_NO_SCHEDULER, SG_HTCONDOR, SG_SLURM };

/* Text that the scheduler does not give is empty, and a number is 0. */
struct sg_scheduler {
	enum sg_scheduler_kind kind;
	const char *variable; /* the one that decides the job's GPUs */
	const char *gpus;     /* its value, or NULL */
	char slot[SG_SLOT_NAME_SIZE];
	char job[SG_JOB_ID_SIZE];
	int attempt; /* from 1 */
	char user[SG_USER_SIZE], group[SG_USER_SIZE];

	/* HTCondor: what each mention of a GPU gives, or what the job asked for by its memory. */
	int shares_per_card;
	struct sg_limits share;
	char *pilot; /* the marker of the job that the startd runs in, or NULL */

	/* Slurm */
	const char *gres; /* as in core/gres.h, or NULL */
	int shards;
	int step_gpu_count; /* on this node, over all of the step's ranks */
};

/* Where both schedulers have set their variables, HTCondor counts unless `preferred` is Slurm. */
void sg_scheduler_read(struct sg_scheduler *scheduler, char *const *env,
                       enum sg_scheduler_kind preferred);
void sg_scheduler_free(struct sg_scheduler *scheduler);

#endif
