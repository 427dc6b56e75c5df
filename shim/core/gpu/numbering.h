/* The ways in which people and schedulers number a list of GPUs. */
#pragma once

#include "core/gpu/gpu.h"

enum sg_numbering {
	SG_INDEX_BY_POSITION,
	SG_INDEX_BY_NUMBER, /* as `slotgpu list` prints it */
	SG_INDEX_BY_VENDOR, /* the same, among one vendor's GPUs */
	SG_INDEX_BY_RUNTIME,
	SG_INDEX_BY_OPENCL,
	SG_INDEX_BY_DEVICE_FILE, /* as Slurm counts */
	SG_NUMBERING_COUNT
};

/*
 * Each GPU's index or SG_UNKNOWN, for the caller to free. NULL if memory ran out. With
 * `is_containers`, a runtime's indices skip the cards that were not passed into this container.
 */
int *sg_numbering_make(enum sg_numbering numbering, const struct sg_gpus *gpus, bool is_containers);
