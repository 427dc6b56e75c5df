/*
 * Some hardware moves a queue's read index past a kernel when the kernel starts, so an empty queue
 * may still be running one. To find out, we add a fence: a barrier packet whose signal drops to 0
 * when all earlier work has ended.
 */
#ifndef SG_API_HSA_FENCE_H
#define SG_API_HSA_FENCE_H

#include "api/hsa/runtime.h"

/* Starts as zeros. */
struct sg_hsa_fence {
	uint64_t signal;
	uint64_t index; /* the queue's write index just after it */
};

bool sg_hsa_fence_is_pending(const struct sg_hsa_fence *fence);

/*
 * For a queue that allows many writers, and whose read and write indices are both `index`. False if
 * it has had no packet since the last fence, or cannot take one.
 */
bool sg_hsa_fence_insert(struct sg_hsa_fence *fence, const hsa_queue_t *queue, uint64_t index);

#endif
