/* Finds libcuda's own device memory among its calls to the kernel driver, for
 * job/memory/overhead.h. */
#include "job/memory/overhead.h"

#include "abi/nvidia_kernel.h"
#include "api/cuda/memory.h"

#define MOST_PARENTS (2 * SG_MAX_GPUS)

/*
 * The kernel driver's object for each card, under which memory is allocated. We learn which card an
 * object is when the first context on that card allocates under it.
 */
static struct parent {
	_Atomic uint64_t key;
	struct sg_card *_Atomic card;
} parents[MOST_PARENTS];

static SG_THREAD_LOCAL struct sg_charge *context_charge;

void sg_cuda_overhead_begin(struct sg_charge *charge)
{
	context_charge = charge;
	if (charge->card)
		sg_overhead_allow(charge->card, (int64_t)charge->bytes);
}

void sg_cuda_overhead_end(void)
{
	context_charge = NULL;
}

static uint64_t key_of(uint32_t client, uint32_t handle)
{
	return (uint64_t)client << 32 | handle;
}

static struct sg_card *card_of(uint64_t key)
{
	struct sg_card *card = context_charge ? context_charge->card : NULL;

	for (struct parent *parent = parents; parent < parents + MOST_PARENTS; parent++) {
		uint64_t found = parent->key;

		if (!found && !card)
			break;
		if (!found && atomic_compare_exchange_strong(&parent->key, &found, key)) {
			parent->card = card;
			return card;
		}
		if (found == key)
			return parent->card;
	}
	return NULL;
}

/* Points into the ioctl's argument, where the kernel driver writes its answers. */
struct allocation_fields {
	uint32_t client, parent;
	const uint32_t *handle;
	const uint64_t *bytes;
	uint32_t *status, *old_status;
};

/* A refusal looks like a full card, so libcuda fails the program's call in its usual way. */
static int allocate(const struct allocation_fields *asked, int fd, unsigned long request,
                    void *argument)
{
	uint64_t parent = key_of(asked->client, asked->parent);
	struct sg_overhead_request overhead = {
		.card = card_of(parent), .bytes = *asked->bytes, .may_refuse = true};

	if (!overhead.card)
		return sg_real_ioctl(fd, request, argument);
	if (!sg_overhead_reserve(&overhead)) {
		if (context_charge)
			context_charge->is_over_cap = true;
		*asked->status = *asked->old_status = NV_ERR_NO_MEMORY;
		return 0;
	}

	int result = sg_real_ioctl(fd, request, argument);

	if (result != 0 || *asked->status != NV_OK || *asked->old_status == NV_ERR_NO_MEMORY) {
		sg_overhead_cancel(&overhead);
		return result;
	}
	overhead.bytes = *asked->bytes;
	sg_overhead_commit(&overhead, key_of(asked->client, *asked->handle), parent);
	return result;
}

static inline int release(uint64_t key, int fd, unsigned long request, void *argument)
{
	return sg_overhead_may_have(key) ? sg_overhead_free(key, fd, request, argument)
	                                 : sg_real_ioctl(fd, request, argument);
}

static int on_create(int fd, unsigned long request, struct sg_nv_create *create, uint32_t *status,
                     uint32_t *old_status)
{
	if (create->class != NV01_MEMORY_LOCAL_USER || !create->parameters)
		return sg_real_ioctl(fd, request, create);
	return allocate(&(struct allocation_fields){create->object.client, create->object.parent,
	                                            &create->object.handle,
	                                            &create->parameters->bytes, status, old_status},
	                fd, request, create);
}

static int on_heap(int fd, unsigned long request, struct sg_nv_heap *heap)
{
	if (heap->function == NVOS32_FUNCTION_FREE)
		return release(key_of(heap->client, heap->handle), fd, request, heap);
	if (sg_quota_open_calls || heap->function != NVOS32_FUNCTION_ALLOC_SIZE ||
	    heap->flags & NVOS32_ALLOC_FLAGS_VIRTUAL || heap->attributes & SG_NVOS32_LOCATION_BITS)
		return sg_real_ioctl(fd, request, heap);
	return allocate(&(struct allocation_fields){heap->client, heap->parent, &heap->handle,
	                                            &heap->bytes, &heap->status, &heap->status},
	                fd, request, heap);
}

static __attribute__((noinline)) int on_other(int fd, unsigned long request, void *argument)
{
	struct sg_nv_long_create *long_form = argument;
	struct sg_nv_create *short_form = argument;

	switch ((uint32_t)request) {
	case SG_NV_CREATE:
		return on_create(fd, request, argument, &short_form->status, &short_form->size);
	case SG_NV_LONG_CREATE:
		return on_create(fd, request, argument, &long_form->status, &long_form->status);
	case SG_NV_HEAP:
		return on_heap(fd, request, argument);
	default:
		return sg_real_ioctl(fd, request, argument);
	}
}

/* The kernel reads 32 bits of the request. */
static int on_ioctl(int fd, unsigned long request, void *argument)
{
	const struct sg_nv_object *object = argument;

	if ((uint32_t)request == SG_NV_FREE)
		return release(key_of(object->client, object->handle), fd, request, argument);
	if (sg_quota_open_calls && (uint32_t)request != SG_NV_HEAP)
		return sg_real_ioctl(fd, request, argument);
	return on_other(fd, request, argument);
}

void *sg_cuda_overhead_import(const char *name)
{
	return strcmp(name, "ioctl") == 0 && sg_overhead_prepare() ? on_ioctl : NULL;
}

void sg_cuda_overhead_forget(void)
{
	for (struct parent *parent = parents; parent < parents + MOST_PARENTS && parent->key;
	     parent++)
		parent->key = 0;
}
