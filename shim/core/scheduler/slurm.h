/* What Slurm's task prolog passes on to the library. */
#pragma once

/*
 * This node's GPUs in the order of Slurm's numbers, each with its count of shards if it has any,
 * as in "/dev/nvidia3*8,/dev/nvidia1*8".
 */
#define SG_GRES_VARIABLE "SLOTGPU_GRES"
