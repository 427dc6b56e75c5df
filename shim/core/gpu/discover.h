/* Finds the node's GPUs in sysfs and procfs, without calling any vendor library. */
#pragma once

#include "core/gpu/gpu.h"

/*
 * Fills an empty list with the GPUs in PCI order, numbered from 0. Cards that a device cgroup
 * hides are included, so that numbers mean the same inside it. `root` is put in front of every
 * path: "" for this node. Fails only if memory runs out.
 */
bool sg_discover(const char *root, struct sg_gpus *gpus);

/* Sorts whole cards, and numbers them. */
void sg_discover_number(struct sg_gpus *gpus);

/* ---- For each vendor's `discover` ---- */

struct sg_gpu_search {
	const char *root;
	struct sg_gpus *gpus;
	bool out_of_memory;
};

/* Adds a card, with the NUMA node that sysfs gives for its address. */
void sg_search_add(struct sg_gpu_search *search, struct sg_gpu *gpu);

void sg_search_directory(struct sg_gpu_search *search, const char *below_root,
                         void (*visit)(struct sg_gpu_search *, const char *path, const char *name));

/* Reads one of the files that sysfs has for a PCI device. */
bool sg_search_read_pci(const struct sg_gpu_search *search, const char *pci, const char *name,
                        char *text, size_t size);

/* The rest of the line that starts with `key`, past any blanks; "" if there is none. */
const char *sg_search_field(const char *text, const char *key, char *value, size_t size);
