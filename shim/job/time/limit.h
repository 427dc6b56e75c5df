/* Holds a job, and the jobs around it, to their limits on one card's time. */
#pragma once

#include "job/card.h"

/* Starts as zeros. */
struct sg_time_limits {
	atomic_uint ppm[SG_MAX_NESTING]; /* SG_WHOLE for a job that has none */
};

/* Takes the limits as they are set now. Returns whether there is any. */
bool sg_limit_renew(struct sg_time_limits *limits, const struct sg_card *card);

/* How long they hold the job back. */
uint64_t sg_limit_wait_ns(struct sg_time_limits *limits, const struct sg_card *card,
                          bool is_resting, uint64_t now_ns);

/* Counts a wait for a limit, a turn or an owner. Threads that wait side by side count once. */
void sg_limit_count_held_back(const struct sg_card *card, uint64_t from_ns, uint64_t to_ns,
                              bool is_for_limit);
