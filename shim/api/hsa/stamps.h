/*
 * Times a kernel by its completion signal, to which the device writes when it started and ended.
 * A packet that has no signal gets one of ours, before its doorbell rings.
 */
#pragma once

#include "api/hsa/runtime.h"
#include "job/time/estimate.h"

#define SG_HSA_MOST_STAMPS 64

/* A queue's stamps, in the order of their packets. Starts as zeros. */
struct sg_hsa_stamps {
	struct sg_hsa_stamp {
		struct sg_stamp stamp;
		uint64_t index;
		uint64_t signal;   /* 0 once the stamp has ended */
		uint64_t own;      /* our signal, once one was needed */
		uint64_t old_tick; /* the signal's end time before this packet */
	} ring[SG_HSA_MOST_STAMPS];
	unsigned first, end;
	atomic_uint borrowed_count; /* stamps on a signal of the program's, which it may reuse */
};

struct sg_hsa_watched;

/* Both functions need the lock. This one times a kernel that sg_estimate_launch chose. */
void sg_hsa_stamp_begin(struct sg_hsa_watched *queue, uint64_t index, unsigned slot);

/*
 * Ends the stamps that have their times, and any on a packet before `done_index`. `is_waiting` if
 * the queue is known to be held at a barrier.
 */
void sg_hsa_stamps_poll(struct sg_hsa_watched *queue, uint64_t done_index, bool is_waiting);
