/* The gate: one word that every submission of work reads before it goes on to the vendor. */
#ifndef SG_JOB_TIME_GATE_H
#define SG_JOB_TIME_GATE_H

#include <stdatomic.h>

#include "hook/machine.h"
#include "job/recorder.h"

/* The reasons for which it can be closed. */
enum {
	SG_GATE_METER_IDLE = 1,
	SG_GATE_REGULATED = 2,
	SG_GATE_COUNTING = 4,       /* launches, and perhaps stamping them */
	SG_GATE_HIDDEN_STREAMS = 8, /* which the meter cannot ask about */
};

extern atomic_uint sg_gate_is_closed __attribute__((visibility("hidden")));

void sg_gate_set(unsigned reason, bool applies);

/* Has the function called now, and whenever the gate changes. There is room for one. */
void sg_gate_follow(void (*follower)(unsigned reasons));

/*
 * An API's way to find the card that a call gives work to, from the call's first argument. NULL
 * if the call is not to be held back.
 */
typedef struct sg_card *sg_gate_target_fn(void *first_argument);

/* What a submission does when it finds the gate closed. */
void sg_gate_wait(void *first_argument, sg_gate_target_fn *target);

static inline void sg_gate_pass(void *first_argument, sg_gate_target_fn *target)
{
	if (atomic_load_explicit(&sg_gate_is_closed, memory_order_relaxed))
		sg_gate_wait(first_argument, target);
}

/*
 * Both define `wrapper`, which leaves the stack and the integer argument registers alone, so that
 * it fits any submitting call. While `word` is 0, it jumps to the function in the variable `real`.
 * Otherwise the first passes the gate and then does so, and the second jumps to `instead`.
 */
#define SG_GATE_WRAPPER(wrapper, word, real, target) \
	extern void wrapper(void);                   \
	SG_HIDDEN_ASSEMBLY(wrapper, SG_JUMP_UNLESS(word, real, target, sg_gate_wait_and_jump));
#define SG_GATE_SWITCH(wrapper, word, real, instead) \
	extern void wrapper(void);                   \
	SG_HIDDEN_ASSEMBLY(wrapper, SG_JUMP_EITHER(word, real, instead));

#endif
