/*
 * Estimates how much of the time in which a process has work pending is its own, and not a wait for
 * a neighbour, another card, the host or the launch itself.
 *
 * Some launches get a stamp: the device times them. A table keeps each kernel's mean length, and
 * the other launches count as that. There is a stamp for about every 10 ms, so long kernels all
 * have one. stamping.h decides when this is on.
 */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>

#include "core/base/system.h"

/* Kernels that share a slot share a mean, which leaves their sum right. */
#define SG_KERNEL_SLOT_BITS 12
#define SG_UNKNOWN_KERNEL_NS SG_MS

/* A new kernel may be of any length. This is not billed, but fills a batch: see pace.h. */
#define SG_UNTRIED_KERNEL_NS (20 * SG_MS)

/* A launch waits longer after long work. Work counts as at most this long for that. */
#define SG_LONGEST_AWAITED_NS (60 * SG_SECOND)

/* Starts as zeros. */
struct sg_estimate {
	atomic_bool is_on;
	_Atomic uint64_t launches, expected_ns; /* of all launches so far */
	_Atomic int64_t correction_ns;          /* what the stamps add to that */
	_Atomic uint64_t finished_ns;           /* how much of `expected_ns` is known to be done */
	_Atomic uint64_t next_end_ns; /* by then, a queue that moves has ended more work */
	_Atomic int64_t until_stamp_ns;
	_Atomic uint64_t pending_per_launch_ns;

	/*
	 * Work of unknown length begins a new epoch. A queue's work is accounted for once the queue
	 * has been idle, or has reached a stamp, in the current one.
	 */
	atomic_uint epoch;

	/* Only the meter's thread uses these. */
	uint64_t seen_launches, seen_ns;
	int64_t unbilled_work_ns, unbilled_pending_ns;
	double recent_launches, recent_pending_ns;

	_Atomic uint64_t lengths_ns[1 << SG_KERNEL_SLOT_BITS]; /* 0: not known */
	uint8_t outliers[1 << SG_KERNEL_SLOT_BITS];            /* in a row */
};

/* One launch that is being timed. The API's probe keeps it, under its own lock. */
struct sg_stamp {
	unsigned slot, epoch;
	uint64_t expected_ns, position_ns; /* of it, and of all launches up to it */
	uint64_t launched_ns, running_ns, counted_ns;
};

/* A kernel's length depends on its size, so each doubling of that has its own slot. */
static inline unsigned sg_kernel_slot(uint64_t kernel, uint64_t size)
{
	return (unsigned)((kernel + (uint64_t)__builtin_clzll(size | 1)) *
	                          UINT64_C(0x9e3779b97f4a7c15) >>
	                  (64 - SG_KERNEL_SLOT_BITS));
}

/* Counts a launch and returns true, unless it is due for a stamp. */
static inline __attribute__((always_inline)) bool
sg_estimate_unstamped_launch(struct sg_estimate *estimate, unsigned slot)
{
	if (estimate->is_on) {
		uint64_t ns = estimate->lengths_ns[slot];

		/* Pending time counts too, so that a kernel that grew is soon timed again. */
		int64_t left_ns =
			estimate->until_stamp_ns - (int64_t)(ns + estimate->pending_per_launch_ns);

		if (!ns || left_ns < 0)
			return false;

		/* Another thread's step may be lost, which only puts off a stamp. */
		atomic_store_explicit(&estimate->until_stamp_ns, left_ns, memory_order_relaxed);
		estimate->expected_ns += ns;
	}
	estimate->launches++;
	return true;
}

/* Counts a launch. If it returns true, call sg_stamp_begin, and then one that ends the stamp. */
static inline bool sg_estimate_launch(struct sg_estimate *estimate, unsigned slot)
{
	if (sg_estimate_unstamped_launch(estimate, slot))
		return false;
	estimate->launches++;
	estimate->expected_ns += estimate->lengths_ns[slot] ?: SG_UNKNOWN_KERNEL_NS;
	return true;
}

void sg_stamp_begin(struct sg_stamp *stamp, struct sg_estimate *estimate, unsigned slot);

/* Instead of that, after the launch, if no stamp could be had. */
void sg_estimate_skip_stamp(struct sg_estimate *estimate, unsigned slot);

/* At each sample while it runs, so that a kill loses nothing. */
void sg_stamp_run(struct sg_stamp *stamp, struct sg_estimate *estimate);

/* It took that long. `is_shared` if other jobs have work on the card. */
void sg_stamp_end(struct sg_stamp *stamp, struct sg_estimate *estimate, uint64_t ns,
                  bool is_shared);

/* Work that took that long has just ended. sg_stamp_end calls it. */
void sg_estimate_note_end(struct sg_estimate *estimate, uint64_t ns, uint64_t now_ns);

/* It was launched, but could not be timed. */
void sg_stamp_cancel(struct sg_stamp *stamp, struct sg_estimate *estimate);

/* What the meter saw at one sample. */
struct sg_sample {
	uint64_t pending_ns; /* since the last */
	bool is_busy;
	bool is_accounted; /* every busy queue is in the current epoch */
	bool may_wait;     /* for a neighbour, another card or the host */
};

/* The process's own time since the last sample. Some may be from a little earlier. */
uint64_t sg_estimate_own_ns(struct sg_estimate *estimate, const struct sg_sample *sample);
