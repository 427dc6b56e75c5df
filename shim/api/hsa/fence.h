/*
 * Some hardware moves a queue's read index past a kernel when it starts, so an empty queue may
 * still be running one. A fence, a barrier packet of our own, tells: its signal falls when all is
 * done.
 */
#ifndef SG_API_HSA_FENCE_H
#define SG_API_HSA_FENCE_H

#include "api/hsa/runtime.h"

/* Starts as zeros. */
struct sg_hsa_fence {
	uint64_t signal;
	uint64_t index; /* the queue's write index just after it */
};

bool sg_hsa_fence_is_up(const struct sg_hsa_fence *fence);

/*
 * For a queue of several writers whose indices are both `index`. False if it has had no packet
 * since the last fence, or cannot take one.
 */
bool sg_hsa_fence_put_up(struct sg_hsa_fence *fence, const hsa_queue_t *queue, uint64_t index);

#endif
