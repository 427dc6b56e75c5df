/* One GPU of Slurm's, as gres.conf, slurm.conf or AutoDetect describes it. */
#pragma once

#include "core/gpu/gpu.h"

#define SG_GRES_FILE_SIZE 256

struct sg_gres_gpu {
	char file[SG_ID_SIZE]; /* the card's own; or as written, if it is no card of this node */
	int shards;
	bool is_instance; /* a MIG instance of the card with that file */
};

/* Text that is not given is empty. */
struct sg_gres_device {
	struct sg_gres_gpu gpu;
	char written[SG_GRES_FILE_SIZE];  /* Slurm compares and sorts files as text */
	char expanded[SG_GRES_FILE_SIZE]; /* the same without brackets, as shards name it */
	char type[SG_MODEL_SIZE];
	int link;            /* its own place in Links=, or SG_UNKNOWN */
	bool has_vague_type; /* only a vendor's library knows the name that Slurm has detected */
	bool is_taken;
};

struct sg_gres_devices {
	struct sg_gres_device at[SG_MAX_GPUS];
	int count;
};

/* False if the list is full. */
static inline bool sg_gres_devices_add(struct sg_gres_devices *devices,
                                       const struct sg_gres_device *device)
{
	if (devices->count == SG_MAX_GPUS)
		return false;
	devices->at[devices->count] = *device;
	devices->at[devices->count++].is_taken = false;
	return true;
}
