/* What AutoDetect in gres.conf finds on a node, and how that changes the GPUs and their order. */
#pragma once

#include "slurm/conf_file.h"
#include "slurm/gres_device.h"

enum sg_autodetect {
	SG_DETECT_UNSET,
	SG_DETECT_OFF,
	SG_DETECT_OTHER, /* of a vendor that is not ours */
	SG_DETECT_NVML,
	SG_DETECT_NVIDIA,
	SG_DETECT_RSMI,
	SG_DETECT_FULL,
};

/* SG_DETECT_UNSET for NULL, or for a word that Slurm does not know. */
enum sg_autodetect sg_autodetect_parse(const char *value);

/* The plugin that the way needs, if Slurm was built without that vendor's library; or NULL. */
const char *sg_autodetect_missing_plugin(enum sg_autodetect way,
                                         const struct sg_slurm_file *slurm_conf);

/* Turns SG_DETECT_FULL into the way that slurmd would pick on the node. */
enum sg_autodetect sg_autodetect_settle(enum sg_autodetect way, const struct sg_gpus *node,
                                        const struct sg_slurm_file *slurm_conf);

/* Adds what slurmd finds. With `splits`, that is each MIG instance in place of its card. */
void sg_autodetect_find(enum sg_autodetect way, const struct sg_gpus *node, bool splits,
                        struct sg_gres_devices *found);

/* Puts those in place of the configured GPUs that they match, and sorts them all. */
void sg_autodetect_merge(struct sg_gres_devices *configured, struct sg_gres_devices *found);
