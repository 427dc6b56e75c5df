/* What the meter does for one card at each sample, once the probes have set their findings. */
#pragma once

#include "job/card.h"

struct sg_sampling {
	atomic_uint waiting_ppm;  /* of its recent pending time, the part that the process waited */
	_Atomic uint64_t idle_ns; /* all the time in which it had no work on the card */
	_Atomic uint64_t waiting_ns; /* the pending time since it was last billed any, or idle */

	bool was_busy, had_unknown_work; /* at the previous sample */
	double recent_own_ns, recent_pending_ns;
	uint64_t seen_event_ns;
};

/* Bills the time since the previous sample. Returns whether the next should come soon. */
bool sg_sampling_take(struct sg_card *card, uint64_t previous_ns, uint64_t now_ns);
