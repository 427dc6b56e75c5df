/* The policy `local_cpus`. */
#pragma once

#include <sched.h>

#include "core/gpu/gpu.h"

#define SG_MOST_CPUS 8192

typedef cpu_set_t sg_cpus[SG_MOST_CPUS / CPU_SETSIZE];

/* Adds a NUMA node's CPUs. False if the kernel does not list them. */
bool sg_affinity_add_node(sg_cpus cpus, int numa_node);

/*
 * Keeps this thread, and what it starts, on those of its CPUs that are local to these GPUs. Does
 * nothing if that would leave none, or if a GPU's place is not known.
 */
void sg_affinity_keep_near(const struct sg_gpus *gpus);
