/* What is particular to AMD's cards, beyond their row in the vendor table. */
#pragma once

#include "core/gpu/gpu.h"

/* The card's target, such as gfx90a; "" if it is not known. */
void sg_amd_architecture(const struct sg_gpu *gpu, char name[SG_ARCHITECTURE_SIZE]);

/* Tells the number by which the kernel's ROCm driver knows each of its GPUs. */
void sg_amd_each_kfd_id(void (*visit)(uint32_t gpu_id, const char *pci));

void sg_amd_choose_variables(const struct sg_variables *own, enum sg_reader reader,
                             struct sg_visible *visible);
