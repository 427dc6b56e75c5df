/*
 * The rule by which processes give up a card's memory. It is pure: it reads no clock and no file.
 * docs/lending.md explains it to users.
 *
 * A process that finds the card full claims what it is short of, if its neighbours could free that
 * much. There is no arbiter: each of them applies the same rule to the first claim, and so learns
 * whether it is among those that must yield. Times are of the monotonic clock.
 */
#pragma once

#include "core/base/system.h"

#define SG_MAX_HOLDERS 128

/* What a process does when it must yield. */
enum sg_offer { SG_OFFERS_NOTHING, SG_OFFERS_PARKING, SG_OFFERS_EVICTION };

/* What a process shows its neighbours. One that only waits for memory offers nothing. */
struct sg_holder {
	uint64_t key, process, job;
	uint64_t heartbeat_ns;
	uint32_t is_backfill, offer;
	uint64_t held_bytes;  /* on the card, so none while it is parked */
	uint64_t active_ns;   /* its last call or work */
	uint64_t parkable_ns; /* from when any neighbour may have it parked, should it stay idle */
	uint64_t moved_ns;    /* when it last parked */

	struct sg_claim {
		uint64_t since_ns; /* 0 for none */
		uint64_t short_bytes, measured_ns;
		uint64_t binds_until_ns; /* so long, later allocations wait for it */
	} claim;
};

struct sg_holders {
	struct sg_holder at[SG_MAX_HOLDERS];
	int count;
};

#define SG_EACH_HOLDER(holder, holders)                        \
	for (const struct sg_holder *(holder) = (holders)->at; \
	     (holder) < (holders)->at + (holders)->count; (holder)++)

/*
 * The memory that the others would give up for `claimant` at that time, less that of those who have
 * been active after `idle_since_ns`, unless they yield even so.
 */
uint64_t sg_yield_offered_bytes(const struct sg_holders *holders, const struct sg_holder *claimant,
                                uint64_t idle_since_ns, uint64_t at_ns);

/* Whether another process's claim comes first: an owner's before backfill's, and then the older. */
bool sg_yield_has_prior_claim(const struct sg_holders *holders, const struct sg_holder *claimant,
                              uint64_t now_ns);

/* Whether `own`, which is among the holders, must give up its memory now. */
bool sg_yield_is_due(const struct sg_holders *holders, const struct sg_holder *own,
                     uint64_t now_ns);
