/*
 * The gate: one word that every submission of work reads before it goes on to the vendor.
 * When the word is not 0 the gate is closed, and the submission goes through admission.h.
 */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>

/* The reasons for which it can be closed. */
enum {
	SG_GATE_METER_IDLE = 1,
	SG_GATE_REGULATED = 2,      /* the job has a limit, or takes turns */
	SG_GATE_COUNTING = 4,       /* launches are counted, and some are timed */
	SG_GATE_HIDDEN_STREAMS = 8, /* there are streams that the meter cannot query */
};

extern atomic_uint sg_gate_is_closed __attribute__((visibility("hidden")));

void sg_gate_set(unsigned reason, bool applies);

/* Has the function called now, and whenever the gate changes. There is room for one. */
void sg_gate_follow(void (*follower)(unsigned reasons));
