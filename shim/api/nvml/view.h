/*
 * The slot as NVML must list it: all of its cards in slot order, whatever the job's own variables
 * say, because PyTorch and NCCL apply those to NVML's indices themselves. Handles stay real.
 */
#pragma once

#include "abi/nvml.h"
#include "core/gpu/gpu.h"

#define SG_HOOKS "api/nvml/hooks.def"
#include "api/declare_hooks.h"

/* NVML's handles for the slot, one entry for each of its GPUs that NVML finds. */
struct sg_nvml_view {
	const struct sg_nvml_view *older;
	int count, card_count;
	struct sg_nvml_entry {
		nvmlDevice_t card, instance; /* `instance` is NULL for a whole card */
		int card_index, instance_index;
		const struct sg_gpu *gpu;
	} at[];
};

/* NULL if NVML is not started. A view never changes; after a shutdown there is a new one. */
const struct sg_nvml_view *sg_nvml_view(void);
void sg_nvml_view_forget(void);

/* The slot's GPU that the handle stands for. NULL for any other, such as an instance's parent. */
const struct sg_gpu *sg_nvml_gpu(nvmlDevice_t device);
