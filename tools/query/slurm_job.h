/* What Slurm's controller says of one job. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum sg_slurm_state {
	SG_SLURM_SILENT,     /* it could not be asked */
	SG_SLURM_FORGOTTEN,  /* it knows no such job, as some minutes after the job's end */
	SG_SLURM_RUNNING,    /* or suspended, or about to start */
	SG_SLURM_COMPLETING, /* the job has ended, and its epilogs have not */
	SG_SLURM_OVER,       /* or back in the queue */
};

struct sg_slurm_job {
	enum sg_slurm_state state;
	uint64_t start, end; /* seconds since 1970, or 0. A running job has no end. */
	int attempt;         /* from 1 */
	bool is_exclusive;   /* it has its nodes to itself */
	bool can_requeue;
	char partition[256], qos[256];
	char short_id[32]; /* as `squeue` prints it: 4711, 4711_3 or 4711+1 */

	int node_count, place; /* of our node among those, from 0 */
	char gres[2048];       /* while it runs, what it has there, as in gpu:a100:2(IDX:0,3) or
	                          shard:3(0/4,3/4) */
};

/* `node` may be "". */
void sg_slurm_job_ask(struct sg_slurm_job *job, const char *id, const char *node);

/* The plain number of an array's task, such as 4711_3, or of a component, such as 4711+1. */
bool sg_slurm_job_number(const char *id, char *number, size_t size);

/* Has a running job requeued, or else cancelled, as Slurm's own preemption would. False on failure.
 */
bool sg_slurm_job_evict(const char *id);

/* Whether Slurm says that the node has no GPU among its resources. */
bool sg_slurm_node_lacks_gpus(const char *node);
