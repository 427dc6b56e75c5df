/* Finds libcuda's own device memory among its calls to the kernel driver, for
 * job/memory/overhead.h. */
#include "job/memory/overhead.h"

#include "api/cuda/kernel_calls.h"
#include "api/cuda/memory.h"
#include "api/cuda/parking.h"
#include "job/memory/parking.h"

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

struct sg_card *sg_cuda_allocation_card(const struct sg_nv_allocation *allocation)
{
	return card_of(key_of(allocation->client, allocation->parent));
}

void sg_cuda_overhead_follow_client(uint32_t client)
{
	uint32_t before = (uint32_t)(parents->key >> 32);

	if (!parents->key || before == client)
		return;
	for (struct parent *parent = parents; parent < parents + MOST_PARENTS; parent++)
		if (parent->key >> 32 == before)
			parent->key = key_of(client, (uint32_t)parent->key);
	sg_overhead_rename(before, client);
}

static __attribute__((noinline)) int allocate(int fd, unsigned long request, void *argument)
{
	struct sg_nv_allocation asked;
	struct sg_overhead_request overhead = {.may_refuse = true};

	if (!sg_nv_allocation_read(&asked, request, argument) ||
	    !(overhead.card = sg_cuda_allocation_card(&asked)))
		return sg_real_ioctl(fd, request, argument);
	overhead.bytes = *asked.bytes;
	if (!sg_overhead_reserve(&overhead)) {
		if (context_charge)
			context_charge->is_over_cap = true;
		return sg_nv_allocation_refuse(&asked);
	}

	int result = sg_real_ioctl(fd, request, argument);

	if (result != 0 || *asked.status != NV_OK || *asked.old_status == NV_ERR_NO_MEMORY) {
		sg_overhead_cancel(&overhead);
		return result;
	}
	overhead.bytes = *asked.bytes;
	sg_overhead_commit(&overhead, key_of(asked.client, *asked.handle),
	                   key_of(asked.client, asked.parent));
	return result;
}

static inline int release(uint64_t key, int fd, unsigned long request, void *argument)
{
	return sg_overhead_may_have(key) ? sg_overhead_free(key, fd, request, argument)
	                                 : sg_real_ioctl(fd, request, argument);
}

/* The kernel reads 32 bits of the request. */
static int on_ioctl(int fd, unsigned long request, void *argument)
{
	const struct sg_nv_object *object = argument;
	const struct sg_nv_heap *heap = argument;

	if ((uint32_t)request == SG_NV_FREE)
		return release(key_of(object->client, object->handle), fd, request, argument);
	if ((uint32_t)request == SG_NV_HEAP && heap->function == NVOS32_FUNCTION_FREE)
		return release(key_of(heap->client, heap->handle), fd, request, argument);
	if (sg_quota_open_calls ||
	    ((uint32_t)request != SG_NV_HEAP && (uint32_t)request != SG_NV_CREATE &&
	     (uint32_t)request != SG_NV_LONG_CREATE))
		return sg_real_ioctl(fd, request, argument);
	return allocate(fd, request, argument);
}

static int on_ioctl_with_parking(int fd, unsigned long request, void *argument)
{
	return (sg_cuda_moving_ioctl ?: on_ioctl)(fd, request, argument);
}

void *sg_cuda_overhead_import(const char *name)
{
	if (strcmp(name, "ioctl") != 0 || !sg_overhead_prepare())
		return NULL;
	return sg_parking_is_allowed() ? on_ioctl_with_parking : on_ioctl;
}

void sg_cuda_overhead_forget(void)
{
	for (struct parent *parent = parents; parent < parents + MOST_PARENTS && parent->key;
	     parent++)
		parent->key = 0;
}
