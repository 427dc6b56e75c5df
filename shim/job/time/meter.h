/*
 * Measures GPU time. One thread, started at the first launch, asks each API's probe whether work
 * is pending. It idles while the process is idle, and the gate wakes it.
 */
#ifndef SG_JOB_TIME_METER_H
#define SG_JOB_TIME_METER_H

#include "job/recorder.h"

/* What the gate asks about this process's work on a card. A mark is the end of the work so far. */
enum sg_question { SG_IS_BUSY, SG_IS_BEHIND_MARK, SG_SET_MARK };

/* Define it with its two functions. */
struct sg_probe {
	/*
	 * Runs on the meter's thread, and never waits for the device. Either sets `is_busy` of the
	 * cards that have work now, and `has_unknown_work` if the estimate lacks some of that; or
	 * charges measured times by itself and sets `has_events`. Returns whether any work is
	 * pending.
	 */
	bool (*look)(void);
	bool (*ask)(struct sg_card *card, enum sg_question question); /* on a launching thread */

	atomic_bool is_listed;
	struct sg_probe *next;
};

/* May be called again. */
void sg_meter_add_probe(struct sg_probe *probe);

/* Has the meter look closely again, and starts its thread if need be. */
void sg_meter_wake(void);

/* Asks every probe. True if any says so. */
bool sg_meter_ask(struct sg_card *card, enum sg_question question);

#endif
