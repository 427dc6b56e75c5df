/* What Slurm's task prolog passes on to the library. */
#pragma once

/*
 * This node's GPUs in the order of Slurm's numbers, each with its count of shards if it has any,
 * as in "/dev/nvidia3*8,/dev/nvidia1*8".
 */
#define SG_GRES_VARIABLE "SLOTGPU_GRES"

/* The resource by which Slurm gives backfill a card that an owner may hold as a `gpu`. */
#define SG_BACKFILL_GRES "backfill"

/* In a heterogeneous job, the id of the task's component. SLURM_JOB_ID is that of the first. */
#define SG_COMPONENT_VARIABLE "SLOTGPU_COMPONENT"
