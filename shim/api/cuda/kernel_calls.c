#include "api/cuda/kernel_calls.h"

static bool read_create(struct sg_nv_allocation *allocation, struct sg_nv_create *create,
                        uint32_t *status, uint32_t *old_status)
{
	if (create->class != NV01_MEMORY_LOCAL_USER || !create->parameters)
		return false;
	allocation->client = create->object.client;
	allocation->parent = create->object.parent;
	allocation->handle = &create->object.handle;
	allocation->bytes = &create->parameters->bytes;
	allocation->status = status;
	allocation->old_status = old_status;
	return true;
}

static bool read_heap(struct sg_nv_allocation *allocation, struct sg_nv_heap *heap)
{
	allocation->client = heap->client;
	allocation->parent = heap->parent;
	allocation->handle = &heap->handle;
	allocation->bytes = &heap->bytes;
	allocation->status = allocation->old_status = &heap->status;
	return heap->function == NVOS32_FUNCTION_ALLOC_SIZE &&
	       !(heap->flags & NVOS32_ALLOC_FLAGS_VIRTUAL) &&
	       !(heap->attributes & SG_NVOS32_LOCATION_BITS);
}

/* The kernel reads 32 bits of the request. */
bool sg_nv_allocation_read(struct sg_nv_allocation *allocation, unsigned long request,
                           void *argument)
{
	struct sg_nv_long_create *long_form = argument;
	struct sg_nv_create *short_form = argument;

	allocation->request = request;
	allocation->argument = argument;
	switch ((uint32_t)request) {
	case SG_NV_CREATE:
		return read_create(allocation, argument, &short_form->status, &short_form->size);
	case SG_NV_LONG_CREATE:
		return read_create(allocation, argument, &long_form->status, &long_form->status);
	case SG_NV_HEAP:
		return read_heap(allocation, argument);
	default:
		return false;
	}
}

int sg_nv_allocation_refuse(const struct sg_nv_allocation *allocation)
{
	*allocation->status = *allocation->old_status = NV_ERR_NO_MEMORY;
	return 0;
}

bool sg_nv_allocation_try(struct sg_nv_allocation *allocation, sg_ioctl_fn *ioctl, int fd,
                          int *result)
{
	/* In the short form, an older driver has its status where a newer one has a size. */
	if (*allocation->old_status == NV_ERR_NO_MEMORY)
		*allocation->old_status = NV_OK;
	*allocation->status = NV_OK;
	*result = ioctl(fd, allocation->request, allocation->argument);
	return *result == 0 && (*allocation->status == NV_ERR_NO_MEMORY ||
	                        *allocation->old_status == NV_ERR_NO_MEMORY);
}
