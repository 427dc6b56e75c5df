/*
 * Keeps a process's queue short, because queued work cannot be taken back. Launches go in batches,
 * and a batch begins only when the one before the last has ended.
 */
#ifndef SG_JOB_TIME_PACE_H
#define SG_JOB_TIME_PACE_H

#include "job/time/meter.h"

/* Starts as zeros. The process's threads share it, and a lost update costs one odd batch. */
struct sg_pace {
	_Atomic uint64_t launches;

	/* The batch. It ends after so many launches, or so much expected work. */
	_Atomic uint64_t first_launch, last_launch, last_expected_ns;
	_Atomic int64_t room_ns; /* for work that the estimate does not count */
	_Atomic uint64_t began_ns, began_idle_ns;
	atomic_uint size, lightness;
	atomic_bool was_short, was_long, has_short_kernels;

	/* A stall: no work has ended within `patience_ns`. */
	_Atomic uint64_t stalled_ns, patience_ns;
	atomic_uint stalled_on, give_ups, allowance, stalls_to_ignore;
	atomic_bool is_patience_untried;
};

static inline bool sg_pace_is_due(const struct sg_pace *pace, const struct sg_estimate *estimate)
{
	return pace->launches >= pace->last_launch ||
	       estimate->expected_ns > pace->last_expected_ns;
}

/* Begins the next batch, if that is due. False if it gave up waiting. */
bool sg_pace_keep(struct sg_pace *pace, struct sg_card *card, bool is_shared);

/* Counts a launch that the estimate does not. `ns` is its expected length, or 0 if unknown. */
void sg_pace_expect(struct sg_pace *pace, uint64_t ns);

/*
 * For a wait for the process's own work that began at `start_ns`. The first sleeps a moment, or
 * returns false when the wait has lasted too long. The second says that the work has ended.
 */
bool sg_pace_poll(struct sg_pace *pace, const struct sg_card *card, enum sg_question question,
                  uint64_t start_ns);
void sg_pace_end_wait(struct sg_pace *pace, uint64_t start_ns);

/* Whether this launch goes free, because stalled work may be waiting for it. */
bool sg_pace_has_allowance(struct sg_pace *pace, struct sg_card *card);

#endif
