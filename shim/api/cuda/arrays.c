/* Charges arrays, whose layout only the driver knows. */
#include "api/cuda/memory.h"

#define WIDEST_CHANNEL_BYTES 4

/* Asks for the size of an array of that shape with no memory behind it. 0 before CUDA 11.6. */
static uint64_t ask_driver_for_bytes(struct sg_cuda_array shape, unsigned levels, CUdevice device)
{
	struct sg_cuda_array_needs needs = {0};
	void *array;

	if (!real_cuArrayGetMemoryRequirements || !real_cuMipmappedArrayGetMemoryRequirements)
		return 0;
	shape.flags |= CUDA_ARRAY3D_DEFERRED_MAPPING;
	if (!levels && real_cuArray3DCreate_v2(&array, &shape) == CUDA_SUCCESS) {
		real_cuArrayGetMemoryRequirements(&needs, array, device);
		real_cuArrayDestroy(array);
	} else if (levels && real_cuMipmappedArrayCreate(&array, &shape, levels) == CUDA_SUCCESS) {
		real_cuMipmappedArrayGetMemoryRequirements(&needs, array, device);
		real_cuMipmappedArrayDestroy(array);
	}
	return needs.bytes;
}

static uint64_t estimate_bytes(const struct sg_cuda_array *array, unsigned levels)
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
	const struct sg_cuda_current_context *current = sg_cuda_current();
	struct sg_charge charge = {.allocator = &sg_cuda_allocator};

	/* Such an array gets its memory from cuMemCreate. */
	if (!array || !current->card ||
	    array->flags & (CUDA_ARRAY3D_SPARSE | CUDA_ARRAY3D_DEFERRED_MAPPING))
		return charge;
	charge.card = current->card;
	charge.bytes = ask_driver_for_bytes(*array, levels, current->device)
	                       ?: estimate_bytes(array, levels);
	if (charge.bytes > SG_CHUNK_BYTES / 2)
		charge.bytes = sg_round_up(charge.bytes, SG_CHUNK_BYTES);
	return charge;
}

/* Makes the call under a reservation, and gives its result. Uses `array`. */
#define CREATE(description, levels, call)                                  \
	({                                                                 \
		struct sg_charge charge = charge_for(description, levels); \
		CUresult result = SG_RESERVED(&charge, call);              \
                                                                           \
		if (result == CUDA_SUCCESS)                                \
			sg_cuda_object_add(*array, &charge);               \
		result;                                                    \
	})

#define WIDENED(...) (shape ? &(struct sg_cuda_array){__VA_ARGS__} : NULL)

/* The calls without _v2 take the same fields as 32-bit numbers. */
CUresult on_cuArrayCreate(void **array, const unsigned *shape)
{
	return CREATE(WIDENED(shape[0], shape[1], 0, shape[2], shape[3], 0), 0,
	              real_cuArrayCreate(array, shape));
}

CUresult on_cuArray3DCreate(void **array, const unsigned *shape)
{
	return CREATE(WIDENED(shape[0], shape[1], shape[2], shape[3], shape[4], shape[5]), 0,
	              real_cuArray3DCreate(array, shape));
}

CUresult on_cuArrayCreate_v2(void **array, const struct sg_cuda_flat_array *shape)
{
	return CREATE(WIDENED(shape->width, shape->height, 0, shape->format, shape->channels, 0), 0,
	              real_cuArrayCreate_v2(array, shape));
}

CUresult on_cuArray3DCreate_v2(void **array, const struct sg_cuda_array *shape)
{
	return CREATE(shape, 0, real_cuArray3DCreate_v2(array, shape));
}

CUresult on_cuMipmappedArrayCreate(void **array, const struct sg_cuda_array *shape, unsigned levels)
{
	return CREATE(shape, levels ?: 1, real_cuMipmappedArrayCreate(array, shape, levels));
}

CUresult on_cuArrayDestroy(void *array)
{
	return sg_cuda_object_destroy(real_cuArrayDestroy, array);
}

CUresult on_cuMipmappedArrayDestroy(void *array)
{
	return sg_cuda_object_destroy(real_cuMipmappedArrayDestroy, array);
}
