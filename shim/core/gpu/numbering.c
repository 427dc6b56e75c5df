#include "core/gpu/numbering.h"

#include <stdlib.h>

#include "core/base/system.h"
#include "core/gpu/container.h"

struct file {
	const struct sg_gpu *gpu;
};

static int compare_files(const void *a, const void *b)
{
	return sg_gpu_compare_device_files(((const struct file *)a)->gpu,
	                                   ((const struct file *)b)->gpu);
}

static bool number_files(const struct sg_gpus *gpus, int *indices)
{
	SG_AUTO_FREE struct file *files = calloc((size_t)gpus->count + 1, sizeof *files);
	int count = 0;

	if (!files)
		return false;
	SG_EACH_GPU(gpu, gpus)
		if (gpu->minor != SG_UNKNOWN && !sg_gpu_is_mig(gpu))
			files[count++].gpu = gpu;
	qsort(files, (size_t)count, sizeof *files, compare_files);
	for (int i = 0; i < count; i++)
		indices[files[i].gpu - gpus->at] = i;
	return true;
}

/* Where OpenCL was never asked, a node's only vendor lists its GPUs as its runtime does. */
static bool does_opencl_follow_runtime(const struct sg_gpus *gpus)
{
	SG_EACH_GPU(gpu, gpus)
		if (gpu->opencl_index != SG_UNKNOWN)
			return false;
	return !sg_gpus_mix_vendors(gpus);
}

static void skip_cards_not_passed(const struct sg_gpus *gpus, int *indices)
{
	bool lacks_any = false;

	for (int i = 0; i < gpus->count; i++) {
		if (sg_container_lacks(&gpus->at[i])) {
			indices[i] = SG_UNKNOWN;
			lacks_any = true;
		}
	}
	for (int i = 0; lacks_any && i < gpus->count; i++) {
		const struct sg_gpu *gpu = &gpus->at[i];

		if (indices[i] == SG_UNKNOWN)
			continue;
		indices[i] = 0;
		SG_EACH_GPU(other, gpus)
			indices[i] += indices[other - gpus->at] != SG_UNKNOWN &&
			              other->vendor == gpu->vendor &&
			              other->runtime_index < gpu->runtime_index;
	}
}

int *sg_numbering_make(enum sg_numbering numbering, const struct sg_gpus *gpus, bool is_containers)
{
	int *indices = calloc((size_t)gpus->count + 1, sizeof *indices);
	int earlier[SG_VENDOR_COUNT] = {0}; /* of each vendor */

	if (numbering == SG_INDEX_BY_OPENCL && does_opencl_follow_runtime(gpus))
		numbering = SG_INDEX_BY_RUNTIME;
	for (int i = 0; indices && i < gpus->count; i++) {
		const struct sg_gpu *gpu = &gpus->at[i];
		const int by[SG_NUMBERING_COUNT] = {
			[SG_INDEX_BY_POSITION] = i,
			[SG_INDEX_BY_NUMBER] = gpu->number,
			[SG_INDEX_BY_VENDOR] =
				gpu->number == SG_UNKNOWN ? SG_UNKNOWN : earlier[gpu->vendor],
			[SG_INDEX_BY_RUNTIME] = gpu->runtime_index,
			[SG_INDEX_BY_OPENCL] = gpu->opencl_index,
			[SG_INDEX_BY_DEVICE_FILE] = SG_UNKNOWN,
		};

		indices[i] = by[numbering];
		earlier[gpu->vendor]++;
	}
	if (indices && numbering == SG_INDEX_BY_RUNTIME && is_containers)
		skip_cards_not_passed(gpus, indices);
	if (indices && numbering == SG_INDEX_BY_DEVICE_FILE && !number_files(gpus, indices)) {
		free(indices);
		return NULL;
	}
	return indices;
}
