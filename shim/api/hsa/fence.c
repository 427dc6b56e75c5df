#include "api/hsa/fence.h"

#include <string.h>

#include "api/hsa/queues.h"
#include "hook/machine.h"

/* It is a GATE line, which declares the real function with no type. */
extern void *real_hsa_queue_cas_write_index_scacq_screl __attribute__((visibility("hidden")));
typedef uint64_t claim_fn(const hsa_queue_t *queue, uint64_t expected, uint64_t value);

bool sg_hsa_fence_is_pending(const struct sg_hsa_fence *fence)
{
	return fence->signal && sg_hsa_signal(fence->signal)->value > 0;
}

/* The device takes the packet when its header changes, so that is written last, in one store. */
static void write_barrier(struct sg_hsa_packet *packet, uint64_t signal)
{
	memset((char *)packet + sizeof packet->header, 0, sizeof *packet - sizeof packet->header);
	packet->completion = signal;
	sg_machine_flush_stores();
	__atomic_store_n(&packet->header,
	                 HSA_PACKET_TYPE_BARRIER_AND | 1 << HSA_PACKET_HEADER_BARRIER,
	                 __ATOMIC_RELEASE);
	sg_machine_flush_stores();
}

bool sg_hsa_fence_insert(struct sg_hsa_fence *fence, const hsa_queue_t *queue, uint64_t index)
{
	claim_fn *claim = (claim_fn *)real_hsa_queue_cas_write_index_scacq_screl;

	if (index == fence->index || sg_hsa_fence_is_pending(fence) ||
	    (!fence->signal &&
	     real_hsa_signal_create(0, 0, NULL, &fence->signal) != HSA_STATUS_SUCCESS) ||
	    claim(queue, index, index + 1) != index)
		return false;
	fence->index = index + 1;
	real_hsa_signal_store_screlease(fence->signal, 1);
	write_barrier(sg_hsa_packet_at(queue, index), fence->signal);
	real_hsa_signal_store_screlease(queue->doorbell, (int64_t)index);
	return true;
}
