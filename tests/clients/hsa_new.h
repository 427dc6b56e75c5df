/* The ways to make a queue that ROCr got after 7.2, and that the headers here therefore lack. */
#pragma once

#include <hsa/hsa.h>

enum { QUEUE_DESCRIPTION_VERSION = 1, ENGINE_COMPUTE = 0, PRIORITY_NORMAL = 1 };

/* hsa_amd_queue_create_desc_t, with its union as for a compute queue. */
struct queue_description {
	uint16_t version, flags;
	uint8_t engine;
	uint32_t ring_bytes, priority;
	void *callback, *callback_data;
	hsa_queue_t *queue;
	const uint32_t *cu_mask;
	uint32_t type, private_segment_bytes, cu_mask_bits;
	uint32_t reserved[9];
};
_Static_assert(sizeof(struct queue_description) == 96, "an array of these is passed");

typedef hsa_status_t amd_queue_create_fn(hsa_agent_t agent, struct queue_description *descriptions,
                                         uint32_t count);
typedef hsa_status_t counted_queue_acquire_fn(hsa_agent_t agent, uint32_t type, uint32_t priority,
                                              void *callback, void *data, uint64_t flags,
                                              hsa_queue_t **queue);
