/*
 * Slurm's GPUs on this node, as the task prolog passes them on: in the order of Slurm's numbers,
 * each with its count of shards if it has any, as in "/dev/nvidia3*8,/dev/nvidia1*8".
 */
#ifndef SG_SCHEDULER_GRES_H
#define SG_SCHEDULER_GRES_H

#include "core/base/text.h"
#include "core/gpu/names.h"
#include "core/scheduler/scheduler.h"

#define SG_GRES_VARIABLE "SLOTGPU_GRES"

/* Adds the next GPU to such a list. */
void sg_gres_add(struct sg_buffer *gres, const char *name, int shards);

/*
 * Finds the GPUs that Slurm gave the job. `shards_per_card` gets the most shards that one of them
 * has, or 0 if that is not known.
 */
bool sg_gres_resolve(const struct sg_scope *scope, const struct sg_scheduler *scheduler,
                     struct sg_gpus *gpus, int *shards_per_card, struct sg_error *error);

#endif
