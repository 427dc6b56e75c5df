/* The GPUs that `list` and `map` speak of: the node's, or inside a job, the job's. */
#pragma once

#include "core/gpu/names.h"
#include "runtime_query.h"

/* Starts as {0}. */
struct sg_node {
	struct sg_runtime_query query;
	struct sg_gpus all, job;
	struct sg_scope scope; /* over one of the two */
};

void sg_node_load(struct sg_node *node);
void sg_node_free(struct sg_node *node);

#define SG_AUTO_NODE __attribute__((cleanup(sg_node_free)))

/* Whether jobs could open the GPU's device file. This process's own user need not be allowed to. */
bool sg_node_check_usable(const struct sg_node *node, const struct sg_gpu *gpu,
                          struct sg_error *error);

/* Drops those that they could not, and says so. The others keep their numbers. */
void sg_node_keep_usable(const struct sg_node *node, struct sg_gpus *gpus);

/* Whether the query shows what an opencl:PLATFORM:N name refers to; any other GPU passes. */
bool sg_node_check_opencl(const struct sg_runtime_query *query, struct sg_gpu *gpu,
                          struct sg_error *error);
