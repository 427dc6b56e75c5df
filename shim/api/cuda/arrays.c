/* Charges arrays, whose layout only the driver knows. */
#include "api/cuda/memory.h"

#define WIDEST_CHANNEL_BYTES 4

/* A twin with no memory can be asked for its size. Needs CUDA 11.6, and gives 0 without it. */
static uint64_t ask_twin(struct sg_cuda_array twin, unsigned levels, CUdevice device)
{
	struct sg_cuda_array_needs needs = {0};
	void *array;

	if (!real_cuArrayGetMemoryRequirements || !real_cuMipmappedArrayGetMemoryRequirements)
		return 0;
	twin.flags |= CUDA_ARRAY3D_DEFERRED_MAPPING;
	if (!levels && real_cuArray3DCreate_v2(&array, &twin) == CUDA_SUCCESS) {
		real_cuArrayGetMemoryRequirements(&needs, array, device);
		real_cuArrayDestroy(array);
	} else if (levels && real_cuMipmappedArrayCreate(&array, &twin, levels) == CUDA_SUCCESS) {
		real_cuMipmappedArrayGetMemoryRequirements(&needs, array, device);
		real_cuMipmappedArrayDestroy(array);
	}
	return needs.bytes;
}

static uint64_t estimate(const struct sg_cuda_array *array, unsigned levels)
{
	uint64_t bytes = sg_times(sg_times(array->width, array->height ?: 1), array->depth ?: 1);
	unsigned channel_bytes = WIDEST_CHANNEL_BYTES;

	if (array->format == CU_AD_FORMAT_UNSIGNED_INT8 ||
	    array->format == CU_AD_FORMAT_SIGNED_INT8)
		channel_bytes = 1;
	if (array->format == CU_AD_FORMAT_UNSIGNED_INT16 ||
	    array->format == CU_AD_FORMAT_SIGNED_INT16 || array->format == CU_AD_FORMAT_HALF)
		channel_bytes = 2;
	return sg_times(bytes, (uint64_t)array->channels * channel_bytes * (levels > 1 ? 2 : 1));
}

/* `levels` is 0 for an array that is not mipmapped. */
static struct sg_charge charge_for(const struct sg_cuda_array *array, unsigned levels)
{
	const struct sg_cuda_place *here = sg_cuda_here();
	struct sg_charge charge = {.allocator = &sg_cuda_allocator};

	/* Such an array gets its memory from cuMemCreate. */
	if (!array || !here->card ||
	    array->flags & (CUDA_ARRAY3D_SPARSE | CUDA_ARRAY3D_DEFERRED_MAPPING))
		return charge;
	charge.card = here->card;
	charge.bytes = ask_twin(*array, levels, here->device) ?: estimate(array, levels);
	if (charge.bytes > SG_CHUNK_BYTES / 2)
		charge.bytes = sg_round_up(charge.bytes, SG_CHUNK_BYTES);
	return charge;
}

#define CREATE(description, levels, call)                          \
	struct sg_charge charge = charge_for(description, levels); \
	CUresult result = SG_RESERVED(&charge, call);              \
                                                                   \
	if (result == CUDA_SUCCESS)                                \
		sg_cuda_object_add(*array, &charge);               \
	return result

#define WIDENED(...) (shape ? &(struct sg_cuda_array){__VA_ARGS__} : NULL)

/* The first two take 32-bit numbers, in the order of their successors' fields. */
CUresult on_cuArrayCreate(void **array, const unsigned *shape)
{
	CREATE(WIDENED(shape[0], shape[1], 0, shape[2], shape[3], 0), 0,
	       real_cuArrayCreate(array, shape));
}

CUresult on_cuArray3DCreate(void **array, const unsigned *shape)
{
	CREATE(WIDENED(shape[0], shape[1], shape[2], shape[3], shape[4], shape[5]), 0,
	       real_cuArray3DCreate(array, shape));
}

CUresult on_cuArrayCreate_v2(void **array, const struct sg_cuda_flat_array *shape)
{
	CREATE(WIDENED(shape->width, shape->height, 0, shape->format, shape->channels, 0), 0,
	       real_cuArrayCreate_v2(array, shape));
}

CUresult on_cuArray3DCreate_v2(void **array, const struct sg_cuda_array *shape)
{
	CREATE(shape, 0, real_cuArray3DCreate_v2(array, shape));
}

CUresult on_cuMipmappedArrayCreate(void **array, const struct sg_cuda_array *shape, unsigned levels)
{
	CREATE(shape, levels ?: 1, real_cuMipmappedArrayCreate(array, shape, levels));
}

CUresult on_cuArrayDestroy(void *array)
{
	return sg_cuda_object_destroy(real_cuArrayDestroy, array);
}

CUresult on_cuMipmappedArrayDestroy(void *array)
{
	return sg_cuda_object_destroy(real_cuMipmappedArrayDestroy, array);
}
