/*
 * Moves all of this process's GPU memory to the host's RAM, and back. The memory stays charged to
 * the job meanwhile, so that it fits under the cap when it returns. Only the lender's thread calls
 * the functions that move.
 */
#pragma once

#include "core/state/control.h"
#include "job/card.h"

struct sg_parking_driver {
	enum sg_parking (*obstacle)(void); /* SG_PARKABLE for none */
	bool (*has_work)(void);
	enum sg_parking (*park)(void); /* SG_PARKED, or why not */
	bool (*restore)(void);
};

/* NULL unless all of libcuda's calls pass job/calls.h. */
extern const struct sg_parking_driver *_Atomic sg_parking_driver
	__attribute__((visibility("hidden")));

bool sg_parking_is_allowed(void);

/* What this process has charged on the card, be it there or parked. */
uint64_t sg_parking_charged_bytes(const struct sg_card *card);

/* Whether the process made a call or had work since this was last asked. */
bool sg_parking_was_active(void);

/* Where the memory is, or why it cannot be parked. Also writes that to the ledgers. */
enum sg_parking sg_parking_review(void);

/*
 * Bars the program's calls, and parks once those under way and their work have ended. Call it again
 * and again, until sg_parking_review has another answer, or until sg_parking_give_up.
 */
void sg_parking_step(void);
void sg_parking_give_up(void);

/* Needs the locks of all cards, and `room.parked_bytes` free on each. */
void sg_parking_restore(void);
