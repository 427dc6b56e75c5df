/*
 * The rule by which jobs take turns on a card, and the rule of a job's limit. Both are pure: they
 * read no clock and no file. docs/sharing.md explains them to users.
 *
 * Turns are weighted fair queueing with no arbiter. A job's virtual time grows while it holds the
 * card, by the time divided by its weight. Each job applies the same rule to what the others
 * publish: when nobody holds the card, the waiter with the least virtual time takes it, and keeps
 * it until it pauses or gets too far ahead of a waiter.
 */
#pragma once

#include <stdbool.h>

#include "core/base/system.h"

/* A job whose heartbeat is older was killed, stopped or frozen, and counts for nothing. */
#define SG_TURN_STALE_NS (100 * SG_MS)
/* A job keeps its turn through a shorter pause, and pays for it. */
#define SG_TURN_HOLD_NS (500 * SG_US)
/* Others wait this long for a holder's kernel to end, and then go ahead beside it. */
#define SG_TURN_PATIENCE_NS (500 * SG_MS)
/* A waiter goes ahead after this, plus any wait that it owes, whatever its peers publish. */
#define SG_TURN_LONGEST_WAIT_NS (2 * SG_SECOND)

enum sg_phase {
	SG_FREE, /* it takes no turns */
	SG_IDLE,
	SG_WAITING,
	SG_RUNNING,
	SG_DRAINING, /* it holds the card until its work ends, and launches no more */
	SG_OVERRUN,  /* it has drained for so long that only jobs far ahead of it still wait */
	SG_PHASE_COUNT,
};

/* What a job shows its neighbours. */
struct sg_peer_state {
	uint64_t job, family; /* keys of the job, and of the outermost job around it */
	uint64_t heartbeat_ns;
	double virtual_ns; /* the time that it held the card, divided by its weight */
	uint32_t weight, phase;

	/* 0 with no work pending; else 1 plus the thousandths of that time that it waits. */
	uint16_t busy;
	uint16_t asks_for_turns;
	uint32_t has_short_kernels; /* it launches short work, mostly into an empty queue */
};

/* Starts as zeros, with the peer state's keys and weight filled in. */
struct sg_turn {
	struct sg_peer_state state;
	uint64_t phase_ns; /* when this phase began */
	uint64_t idle_ns;  /* when a holder's pause began, or 0 */

	/* A running job need not yield before this. Any other owes its peers a wait until then. */
	uint64_t owed_until_ns;
};

/* What the job asks of the card just now. */
struct sg_need {
	bool takes_turns, is_busy;
	bool wants;           /* a launch is waiting */
	uint32_t working_ppm; /* the part of its pending time in which it runs */
	uint64_t launch_ns;   /* when its latest launch went ahead */
};

/* Whether a peer's state is fresh and makes sense. */
bool sg_peer_state_counts(const struct sg_peer_state *state, uint64_t now_ns);

static inline bool sg_phase_holds(uint32_t phase)
{
	return phase == SG_RUNNING || phase == SG_DRAINING;
}

static inline bool sg_phase_may_launch(uint32_t phase)
{
	return phase == SG_RUNNING || phase == SG_FREE;
}

/* Jobs with short kernels and equal weights fill each other's gaps, which is faster and as fair. */
bool sg_turn_is_needless(const struct sg_peer_state *own, const struct sg_peer_state *peers,
                         int peer_count);

/*
 * The part of the card, in millionths, that the peers with work take from a job that wants all of
 * it. A peer that needs less than an equal part takes only that. Those of `family` are left out.
 */
uint32_t sg_competitors_ppm(const struct sg_peer_state *peers, int peer_count, uint64_t family);

/* Whether the job is further ahead of an active peer than ordinary turns would get it. */
bool sg_turn_is_in_debt(const struct sg_peer_state *own, const struct sg_peer_state *peers,
                        int peer_count);

/* Brings the job's turn up to now. `peers` are the peer states that count. */
void sg_turn_step(struct sg_turn *turn, const struct sg_need *need,
                  const struct sg_peer_state *peers, int peer_count, uint64_t now_ns);

/*
 * How long a job with that limit must rest, having used `used_ns` in all. `*origin_ns` starts as 0;
 * it is moved to bound the credit. A resting job waits until it has earned a burst.
 */
uint64_t sg_limit_rest_ns(int64_t *origin_ns, uint32_t limit_ppm, uint64_t used_ns, bool is_resting,
                          uint64_t now_ns);
