/* Notes when the job last worked on a card: for its record, and for backfill beside it. */
#pragma once

#include "job/card.h"

/* Backfill launches only once the owners have had no work for this long. */
#define SG_OWNERS_QUIET_NS (3 * SG_MS)

/* Work was pending at that time of the monotonic clock, which is now or a moment ago. */
void sg_activity_note_work(const struct sg_card *card, uint64_t at_ns);

/* The same for a launch. More may follow unseen before the next sample, so it counts until then. */
void sg_activity_note_launch(const struct sg_card *card, uint64_t now_ns);
