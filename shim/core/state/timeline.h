/*
 * When in its life a job used a GPU, in a fixed size. Bins get wider with the job's age: the first
 * 32 span about four seconds, and each further 16 double that. So nothing is ever moved, and a
 * reader adds up the early bins to the width of the last.
 */
#pragma once

#include "core/base/system.h"

#define SG_TIMELINE_STEPS 32
#define SG_TIMELINE_DOUBLINGS 23   /* over a year */
#define SG_TIMELINE_FIRST_SHIFT 27 /* the narrowest bins are 134 ms wide */
#define SG_TIMELINE_LAST_NS \
	(((uint64_t)SG_TIMELINE_STEPS << (SG_TIMELINE_FIRST_SHIFT + SG_TIMELINE_DOUBLINGS)) - 1)

/* The bin of that time is 1 << shift wide. */
static inline unsigned sg_timeline_shift(uint64_t ns)
{
	unsigned shift = SG_TIMELINE_FIRST_SHIFT;

	while (ns >> shift >= SG_TIMELINE_STEPS)
		shift++;
	return shift;
}

static inline size_t sg_timeline_bin(uint64_t ns)
{
	unsigned shift = sg_timeline_shift(ns);

	return (shift - SG_TIMELINE_FIRST_SHIFT) * SG_TIMELINE_STEPS / 2 + (ns >> shift);
}

static inline uint64_t sg_timeline_bin_end(uint64_t ns)
{
	return ((ns >> sg_timeline_shift(ns)) + 1) << sg_timeline_shift(ns);
}

/* Starts as zeros. */
struct sg_timeline {
	_Atomic uint64_t busy_ns[SG_TIMELINE_STEPS + SG_TIMELINE_DOUBLINGS * SG_TIMELINE_STEPS / 2];
};

/* Spreads `busy_ns` evenly over that time, which counts from the job's start. */
void sg_timeline_add(struct sg_timeline *timeline, uint64_t from_ns, uint64_t to_ns,
                     uint64_t busy_ns);

/* The busy time in equal steps. The last one may be cut short by the job's end. */
struct sg_timeline_steps {
	uint64_t step_ns, busy_ns[SG_TIMELINE_STEPS];
	size_t count;
};

static inline struct sg_timeline_steps sg_timeline_read(const struct sg_timeline *timeline,
                                                        uint64_t age_ns)
{
	uint64_t last_ns = sg_min(age_ns - (age_ns > 0), SG_TIMELINE_LAST_NS);
	unsigned shift = sg_timeline_shift(last_ns);
	struct sg_timeline_steps steps = {.step_ns = UINT64_C(1) << shift,
	                                  .count = (last_ns >> shift) + 1};

	for (uint64_t ns = 0; ns <= last_ns; ns = sg_timeline_bin_end(ns))
		steps.busy_ns[ns >> shift] += timeline->busy_ns[sg_timeline_bin(ns)];
	return steps;
}
