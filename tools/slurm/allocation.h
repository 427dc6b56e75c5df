/* Opens the ledger of a Slurm job, with all that the job holds on this node. */
#pragma once

#include "core/state/ledger.h"
#include "query/slurm_job.h"
#include "slurm/gres_conf.h"

/* Set `job`, `node` and `lifetime`; the rest starts as zeros. */
struct sg_slurm_allocation {
	const char *job;
	const struct sg_gpus *node;
	enum sg_lifetime lifetime;

	struct sg_slurm_job told; /* by the controller; or only the start and the attempt */
	char numbers[1024];       /* of its GPUs, as in SLURM_JOB_GPUS */
	bool is_unmanaged;        /* Slurm has none of this node's GPUs among its resources */
	bool is_backfill;         /* it has them as the `backfill` resource */

	/* What it has of each of those GPUs, if they are divided. */
	enum sg_division { SG_UNDIVIDED, SG_SHARDS, SG_MPS } division;
	struct sg_slurm_share {
		uint32_t part, whole;
	} shares[SG_MAX_GPUS];
};

/*
 * Learns what the job holds: from this process's variables where they tell it all, and else from
 * Slurm's controller. `is_step` says that they describe only a step. False if neither tells.
 */
bool sg_slurm_allocation_learn(struct sg_slurm_allocation *allocation,
                               const struct sg_gres_conf *conf, bool is_step, int attempt);

/* Makes the ledger, as the job's user. */
void sg_slurm_allocation_open(const struct sg_slurm_allocation *allocation);
