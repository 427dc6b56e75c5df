/* What a device cgroup tells of a job's GPUs: it denies the device files of all others. */
#pragma once

#include "core/gpu/gpu.h"

/* A missing file means a broken card, and does not count. */
bool sg_cgroup_denies_any(const struct sg_gpus *gpus);

/*
 * Appends the node's cards that can be opened and are of the vendor of `like`, or if that is NULL,
 * of a card that is denied. False if none is denied, or if memory ran out.
 */
bool sg_cgroup_open_gpus(const struct sg_gpus *node, const struct sg_gpu *like,
                         struct sg_gpus *open);
