/* The queues that the process has made on GPUs. */
#pragma once

#include "api/hsa/runtime.h"
#include "api/hsa/stamps.h"
#include "hook/thread.h"

/*
 * Some hardware moves a queue's read index past a kernel when the kernel starts, so an empty queue
 * may still be running one. To find out, we add a fence: a barrier packet whose signal drops to 0
 * when all earlier work has ended.
 */
struct sg_hsa_fence {
	uint64_t signal;
	uint64_t index; /* the queue's write index just after it */
};

/* Never freed, so that a launch can find it without the lock. */
struct sg_hsa_watched {
	const hsa_queue_t *_Atomic handle; /* NULL while the entry is free */
	_Atomic uint64_t doorbell;
	struct sg_hsa_watched *next;

	hsa_agent_t agent;
	struct sg_card *card;
	bool is_from_hip;      /* its launches have passed HIP's gate */
	bool has_many_writers; /* as requested; the queue's own `type` always says that it has */
	bool is_profiling;     /* the device writes times to its packets' signals */

	_Atomic uint64_t counted; /* the index of the first packet that is not counted yet */
	uint64_t mark;            /* the write index at the last SG_SET_MARK */
	unsigned epoch;           /* see job/time/estimate.h */
	struct sg_hsa_fence fence;
	struct sg_hsa_stamps stamps;
};

#pragma GCC visibility push(hidden)
extern struct sg_mutex sg_hsa_lock;
extern struct sg_hsa_watched *_Atomic sg_hsa_queues;
#pragma GCC visibility pop

#define SG_EACH_QUEUE(queue)                                                           \
	for (struct sg_hsa_watched *queue = sg_hsa_queues; queue; queue = queue->next) \
		if (queue->handle)

static inline struct sg_hsa_packet *sg_hsa_packet_at(const hsa_queue_t *queue, uint64_t index)
{
	return (struct sg_hsa_packet *)queue->ring + (index & (queue->length - 1));
}

/* The first queue with that doorbell. Several handles may share one ring and its doorbell. */
static inline struct sg_hsa_watched *sg_hsa_queue_of(uint64_t doorbell)
{
	struct sg_hsa_watched *queue = sg_hsa_queues;

	while (queue && queue->doorbell != doorbell)
		queue = queue->next;
	return queue;
}

/* Whether we may write to the program's queues. */
bool sg_hsa_may_touch_queues(void);

/* In hsa/probe.c and hsa/doorbell.c. */
void sg_hsa_probe_start(void);
void sg_hsa_follow_gate(void);
