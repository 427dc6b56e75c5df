/*
 * What the lines of a gres.conf say of one node, before slurm.conf and AutoDetect have their say.
 */
#pragma once

#include "slurm/autodetect.h"

/* Set the first two; the rest starts as zeros. It points into the file. */
struct sg_gres_lines {
	const char *node_name;
	const struct sg_gpus *node;

	struct sg_gres_devices gpus, backfill;
	struct sg_shard_line {
		const char *files, *type; /* either may be NULL */
		int count, file_count;
		bool is_taken;
	} shards[SG_MAX_GPUS];
	int shard_lines;

	enum sg_autodetect autodetect;
	bool has_other_nodes;  /* with GPUs */
	struct sg_error stray; /* the first GPU's file that is no card of the node, or "" */
};

/* Goes on after a wrong line. The error is that of the first, with its file and its number. */
bool sg_gres_lines_take(struct sg_gres_lines *lines, const struct sg_slurm_file *gres_conf,
                        struct sg_error *error);
