/* Holds a launch back until the job's limit and its turn allow it, and keeps its queue short. */
#ifndef SG_JOB_TIME_ADMISSION_H
#define SG_JOB_TIME_ADMISSION_H

#include "job/time/time_share.h"

void sg_admit_slowly(struct sg_card *card);

/* Whether a launch may go ahead with no more than sg_admission_count. */
static inline bool sg_admission_is_immediate(const struct sg_card *card)
{
	const struct sg_seat *seat = card->time.seat;
	unsigned admission = seat ? seat->admission : SG_ASK_FIRST;

	return admission == SG_KEEP_PACE ? !sg_pace_is_due(&seat->pace, &card->time.estimate)
	                                 : admission == SG_UNREGULATED;
}

static inline void sg_admission_count(struct sg_card *card)
{
	struct sg_seat *seat = card->time.seat;

	if (seat->admission != SG_UNREGULATED)
		seat->pace.launches++;
}

/* Blocks only the calling thread, holds no lock while it does, and every wait has an end. */
static inline void sg_admit(struct sg_card *card)
{
	struct sg_seat *seat = card->time.seat;
	unsigned admission = seat ? seat->admission : SG_ASK_FIRST;

	if (admission == SG_KEEP_PACE && !sg_pace_is_due(&seat->pace, &card->time.estimate))
		seat->pace.launches++;
	else if (admission != SG_UNREGULATED)
		sg_admit_slowly(card);
}

#endif
