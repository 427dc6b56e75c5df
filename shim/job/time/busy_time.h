/* Writes a card's GPU time to the ledgers of the job and of the jobs around it. */
#pragma once

#include "core/state/ledger.h"
#include "job/card.h"

struct sg_billing {
	atomic_uint methods;       /* each enum sg_method that has been used */
	_Atomic uint64_t event_ns; /* all that was billed from events */

	/* For each ledger, its totals as this process last saw them. */
	struct sg_billed {
		uint64_t total_ns, own_ns;
		int64_t room_ns; /* recent pending time that the job's processes may still claim */
	} billed[SG_MAX_NESTING];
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
