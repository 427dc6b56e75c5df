/*
 * Holds a launch back until the job's limit, its turn, its class and a pause allow it, and keeps
 * its queue short.
 */
#pragma once

#include "hook/machine.h"
#include "job/time/card_time.h"
#include "job/time/gate.h"

void sg_admit_slowly(struct sg_card *card);

/* Whether a launch may go ahead with no more than sg_admission_count. */
static inline bool sg_admission_is_immediate(const struct sg_card_time *time)
{
	const struct sg_time_share *share = time->share;
	unsigned admission = share ? share->admission : SG_ASK_FIRST;

	return admission == SG_KEEP_PACE ? !sg_pace_is_due(&share->pace, &time->estimate)
	                                 : admission >= SG_ONLY_COUNT;
}

static inline void sg_admission_count(struct sg_card_time *time)
{
	struct sg_time_share *share = time->share;

	if (share->admission != SG_UNREGULATED)
		share->pace.launches++;
}

/* Blocks only the calling thread, and holds no lock while it does. */
static inline void sg_admit(struct sg_card *card)
{
	const struct sg_card_time *time = card->time;
	struct sg_time_share *share = time->share;
	unsigned admission = share ? share->admission : SG_ASK_FIRST;

	if (admission == SG_KEEP_PACE && !sg_pace_is_due(&share->pace, &time->estimate))
		share->pace.launches++;
	else if (admission != SG_UNREGULATED)
		sg_admit_slowly(card);
}

/*
 * An API's way to find the card that a call gives work to, from the call's first argument. NULL
 * if the call is not to be held back.
 */
typedef struct sg_card *sg_gate_target_fn(void *first_argument);

/* What a submission does when it finds the gate closed. */
void sg_admit_call(void *first_argument, sg_gate_target_fn *target);

static inline void sg_admit_if_closed(void *first_argument, sg_gate_target_fn *target)
{
	if (atomic_load_explicit(&sg_gate_is_closed, memory_order_relaxed))
		sg_admit_call(first_argument, target);
}

/*
 * Both define `wrapper`, which leaves the stack and the integer argument registers alone, so that
 * it fits any submitting call. While `word` is 0, it jumps to the function in the variable `real`.
 * Otherwise the first passes the gate and then does so, and the second jumps to `instead`.
 */
#define SG_GATE_WRAPPER(wrapper, word, real, target) \
	extern void wrapper(void);                   \
	SG_HIDDEN_ASSEMBLY(wrapper, SG_JUMP_UNLESS(word, real, target, sg_admit_call_and_jump));
#define SG_GATE_SWITCH(wrapper, word, real, instead) \
	extern void wrapper(void);                   \
	SG_HIDDEN_ASSEMBLY(wrapper, SG_JUMP_EITHER(word, real, instead));
