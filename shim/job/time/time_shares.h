/* What the meter's thread does for this process's time shares: it is their heartbeat. */
#ifndef SG_JOB_TIME_TIME_SHARES_H
#define SG_JOB_TIME_TIME_SHARES_H

#include "job/recorder.h"

/* After the probes have looked. Returns whether the card is shared or limited, and needs close
 * looks. */
bool sg_time_shares_sample(struct sg_card *card, uint64_t now_ns);

/* A turn that has paused is looked at again as soon as it could end, not a whole period later. */
void sg_time_shares_end_paused_turns(void);

/* A time share is kept while there is work, or a launch that is being held back. */
bool sg_time_shares_any(void);

void sg_time_shares_leave(void);

#endif
