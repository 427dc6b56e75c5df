/* Finds the node's GPUs in sysfs and procfs, without calling any vendor library. */
#ifndef SG_GPU_DISCOVER_H
#define SG_GPU_DISCOVER_H

#include "core/gpu/gpu.h"

/*
 * Fills an empty list with the GPUs in PCI order, numbered from 0. Cards that a device cgroup
 * hides are included, so that numbers mean the same inside it. `root` is put in front of every
 * path: "" for this node. Fails only if memory runs out.
 */
bool sg_discover(const char *root, struct sg_gpus *gpus);

/* Sorts and numbers whole cards again, after some were added from another source. */
void sg_discover_number(struct sg_gpus *gpus);

/* Tells the number by which the kernel's ROCm driver knows each of its GPUs. */
void sg_discover_kfd_ids(void (*visit)(uint32_t gpu_id, const char *pci));

#endif
