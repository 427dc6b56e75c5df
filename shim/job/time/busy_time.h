/* Writes a card's GPU time to the ledgers of the job and of the jobs around it. */
#ifndef SG_JOB_TIME_BUSY_TIME_H
#define SG_JOB_TIME_BUSY_TIME_H

#include "core/setup/marker.h"
#include "core/state/ledger.h"
#include "job/time/stamping.h"

/* What this process last saw of one ledger's time. */
struct sg_billed {
	uint64_t total_ns, own_ns;
	int64_t room_ns; /* recent pending time that is no competitor's, and that no process claimed
	                  */
};

/* The part of a card that concerns time. */
struct sg_card_time {
	atomic_uint methods;
	struct sg_time_share *_Atomic share;
	atomic_bool has_no_share; /* and will never have one */

	/*
	 * The part of the card, in millionths, that other jobs with work on it take from one that
	 * wants all of it; and the same for those of them that are outside the jobs around ours.
	 */
	atomic_uint competitors_ppm, external_jobs_ppm;
	int turn_depth; /* the ledger whose job the competitors are not part of */

	/* The part of its recent pending time that the process spent waiting, in millionths. */
	atomic_uint waiting_ppm;
	_Atomic uint64_t event_ns, idle_ns; /* all that was charged by events; all seen idle */

	/* The meter's. The probes set the first three at each look. */
	bool is_busy, has_events, has_unknown_work;
	bool was_busy, had_unknown_work;
	double recent_own_ns, recent_pending_ns;
	uint64_t seen_event_ns;
	struct sg_billed billed[SG_MAX_NESTING];

	struct sg_stamping stamping;
	struct sg_estimate estimate;
};

/* The card has been given work, so that its record must not say `unused`. */
void sg_busy_time_begin(struct sg_card *card, enum sg_method method);

/* The card's time cannot be measured, so that its record must not say 0. */
void sg_busy_time_give_up(struct sg_card *card);

/* Times are of the monotonic clock. The device ran the process's work between these. */
void sg_busy_time_charge_events(struct sg_card *card, uint64_t from_ns, uint64_t to_ns);

/* For the meter. Work was pending between these, and `own_ns` is what counts as the process's. */
void sg_busy_time_charge_sample(struct sg_card *card, uint64_t from_ns, uint64_t to_ns,
                                uint64_t own_ns);

#endif
