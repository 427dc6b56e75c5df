/* What the two files of hsa-client share. */
#pragma once

#include <hsa/hsa.h>
#include <hsa/hsa_ext_amd.h>

#include "client.h"

#define QUEUE_PACKETS 1024

struct queue {
	hsa_queue_t *handle;
	bool has_one_producer; /* who counts the write index by itself, as the standard allows */
	uint64_t own_index;
	hsa_signal_t unfinished; /* counts the kernels */
};

extern hsa_agent_t selected_gpu;

/* Makes the queue with hsa_queue_create, unless it has a handle already. */
int open_queue(struct queue *queue);

/* Claims a packet, and has it lower `queue->unfinished` if it `is_counted`. */
int dispatch_kernel(struct queue *queue, unsigned microseconds, bool is_counted);
int dispatch_barrier(struct queue *queue);

int wait_for_queue(const struct queue *queue, hsa_wait_state_t how);
