/* Holds a launch back until the job's limit and its turn allow it, and keeps its queue short. */
#ifndef SG_JOB_TIME_ADMISSION_H
#define SG_JOB_TIME_ADMISSION_H

#include "job/time/time_share.h"

void sg_admit_slowly(struct sg_card *card);

/* Whether a launch may go ahead with no more than sg_admission_count. */
static inline bool sg_admission_is_immediate(const struct sg_card *card)
{
	const struct sg_time_share *share = card->time.share;
	unsigned admission = share ? share->admission : SG_ASK_FIRST;

	return admission == SG_KEEP_PACE ? !sg_pace_is_due(&share->pace, &card->time.estimate)
	                                 : admission == SG_UNREGULATED;
}

static inline void sg_admission_count(struct sg_card *card)
{
	struct sg_time_share *share = card->time.share;

	if (share->admission != SG_UNREGULATED)
		share->pace.launches++;
}

/* Blocks only the calling thread, holds no lock while it does, and every wait has an end. */
static inline void sg_admit(struct sg_card *card)
{
	struct sg_time_share *share = card->time.share;
	unsigned admission = share ? share->admission : SG_ASK_FIRST;

	if (admission == SG_KEEP_PACE && !sg_pace_is_due(&share->pace, &card->time.estimate))
		share->pace.launches++;
	else if (admission != SG_UNREGULATED)
		sg_admit_slowly(card);
}

#endif
