/* What Slurm's task prolog passes on to the library. */
#ifndef SG_SCHEDULER_SLURM_H
#define SG_SCHEDULER_SLURM_H

/*
 * This node's GPUs in the order of Slurm's numbers, each with its count of shards if it has any,
 * as in "/dev/nvidia3*8,/dev/nvidia1*8".
 */
#define SG_GRES_VARIABLE "SLOTGPU_GRES"

#endif
