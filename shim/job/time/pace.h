/*
 * Keeps a process's queue short, because queued work cannot be taken back when its turn or its
 * limit ends. Launches go in batches of about 4 ms of work, 12 ms on a card with no other job, and
 * 1 ms for backfill. The first launch of each batch does this:
 *
 * 1. It waits for the mark, which ends the batch before the last, and moves the mark to the end of
 *    the last batch. So at most two batches are queued. If launches take over 25 ms each
 * (backfill's, 3 ms), it waits for the new mark too, and they go one at a time. stall.h bounds
 * these waits.
 * 2. It works out how many launches fit in a batch, from how long the last batch had work pending.
 *    If more would have fitted twice in a row, the size grows to that, but at most doubles. If the
 *    wait was longer than a batch should last, the size drops to that at once.
 *
 * A batch ends early when the expected lengths of its kernels add up to its time.
 */
#pragma once

#include "job/time/estimate.h"
#include "job/time/stall.h"

/* Starts as zeros. The process's threads share it, and a lost update costs one odd batch. */
struct sg_pace {
	_Atomic uint64_t launches;

	/* The current batch. It ends after so many launches, or so much expected work. */
	_Atomic uint64_t first_launch, last_launch, last_expected_ns;
	_Atomic int64_t room_ns; /* for work that the estimate does not count */
	_Atomic uint64_t began_ns, began_idle_ns;

	/* What earlier batches showed. */
	atomic_uint size, short_kernels_score;
	atomic_bool was_short, was_long, has_short_kernels;

	struct sg_stall stall;
};

static inline bool sg_pace_is_due(const struct sg_pace *pace, const struct sg_estimate *estimate)
{
	return pace->launches >= pace->last_launch ||
	       estimate->expected_ns > pace->last_expected_ns;
}

enum sg_company { SG_ALONE, SG_WITH_NEIGHBOURS, SG_AS_BACKFILL };

/* Begins the next batch, if that is due. False if it gave up waiting. */
bool sg_pace_keep(struct sg_pace *pace, struct sg_card *card, enum sg_company company);

/* Counts a launch that the estimate does not. `ns` is its expected length, or 0 if unknown. */
void sg_pace_expect(struct sg_pace *pace, uint64_t ns);
