/* One node's line in slurm.conf: its name, and what its Gres= counts. */
#pragma once

#include "slurm/conf_file.h"

#define SG_HOST_SIZE 72

struct sg_gres_count {
	const char *type; /* or NULL */
	int count;
};

/* What a Gres= has of one name. Each type comes once, where it was first written. */
struct sg_gres_counts {
	struct sg_gres_count *at;
	int count;
	char *text; /* holds the types */
};

/* This node as Slurm calls it. */
void sg_slurm_node_name(char name[SG_HOST_SIZE]);

/* The same, from a slurm.conf that has been read. */
void sg_slurm_node_name_in(const struct sg_slurm_file *slurm_conf, char name[SG_HOST_SIZE]);

/* Returns whether a line has the node. `gres` gets its Gres=, or else the default's, or "". */
bool sg_slurm_node_gres(const struct sg_slurm_file *slurm_conf, const char *name,
                        const char **gres);

/* `name` is "gpu" or "shard". */
struct sg_gres_counts sg_gres_counts_parse(const char *gres, const char *name);
void sg_gres_counts_free(struct sg_gres_counts *counts);
#define SG_AUTO_GRES_COUNTS __attribute__((cleanup(sg_gres_counts_free)))

/* Accepts a number up to INT_MAX, which may end in a unit such as K or MB. */
bool sg_gres_parse_count(const char *text, int *count);
