/* Reads one node's GPUs and shards from Slurm's gres.conf, and from its line in slurm.conf. */
#pragma once

#include "core/base/error.h"
#include "core/gpu/gpu.h"

#define SG_HOST_SIZE 72

/* Set `node_name`; the rest starts as zeros. */
struct sg_gres_conf {
	char node_name[SG_HOST_SIZE];

	struct sg_gres_gpu {
		char file[SG_ID_SIZE];
		int shards;
		bool is_instance; /* a MIG instance of the card with that file */
	} gpus[SG_MAX_GPUS];      /* in the order of Slurm's numbers */
	int count;

	int spread_shards;    /* over all of the GPUs */
	bool detects;         /* AutoDetect */
	bool has_other_nodes; /* with GPUs */
	int depth;            /* of the included file that is being read */
};

/* This node as Slurm calls it. */
void sg_slurm_node_name(char name[SG_HOST_SIZE]);

/* Each adds what the file says; `text` is changed. An error names the file and the line. */
bool sg_gres_conf_read(struct sg_gres_conf *conf, const char *path, struct sg_error *error);
bool sg_gres_conf_parse(struct sg_gres_conf *conf, char *text, const char *path,
                        struct sg_error *error);

/* Takes the node's cards where no file is named, orders all as Slurm does, and spreads shards. */
void sg_gres_conf_complete(struct sg_gres_conf *conf, const struct sg_gpus *node);

/* Fills a zeroed `conf` for this node, from the files at $SLURM_CONF or in the usual place. */
void sg_gres_conf_load_own(struct sg_gres_conf *conf, const struct sg_gpus *node);
