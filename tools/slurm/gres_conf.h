/*
 * One node's GPUs and shards, as slurmd makes them from gres.conf and from its line in slurm.conf.
 */
#pragma once

#include "slurm/gres_device.h"
#include "slurm/node_line.h"

/* Set `node_name`; the rest starts as zeros. */
struct sg_gres_conf {
	char node_name[SG_HOST_SIZE];

	struct sg_gres_gpu gpus[SG_MAX_GPUS]; /* in the order of Slurm's numbers */
	int count;

	/* For each of the `backfill` resources, the number of its GPU, or SG_UNKNOWN. */
	int backfill[SG_MAX_GPUS], backfill_count;

	bool is_listed;             /* slurm.conf has a line for the node */
	int listed_count;           /* of GPUs, in that line */
	bool detects;               /* AutoDetect */
	bool has_other_nodes;       /* with GPUs */
	const char *missing_plugin; /* that AutoDetect needs, or NULL */

	/* Each is "" if there is none. */
	struct sg_error error; /* the first file or line that could not be read, and why */
	struct sg_error stray; /* the first line with a GPU's file that is no card of this node */
	char closed_path[PATH_MAX]; /* a file that not every user may read */
};

/* Without a slurm.conf, or one that has the node, all that gres.conf has for it counts. */
void sg_gres_conf_take(struct sg_gres_conf *conf, const struct sg_slurm_file *gres_conf,
                       const struct sg_slurm_file *slurm_conf, const struct sg_gpus *node);

/*
 * Fills a zeroed `conf` for this node, from the files at sg_slurm_conf_path, as far as they read.
 */
void sg_gres_conf_load_own(struct sg_gres_conf *conf, const struct sg_gpus *node);
