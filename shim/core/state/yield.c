#include "core/state/yield.h"

/* A bound on what holders publish, which may be false, so that no sum wraps. */
#define LARGEST_BYTES (UINT64_C(1) << 50)

static bool outranks(const struct sg_holder *claimant, const struct sg_holder *holder)
{
	return holder->is_backfill && !claimant->is_backfill;
}

static uint64_t offered_by(const struct sg_holder *holder, const struct sg_holder *claimant,
                           uint64_t at_ns)
{
	bool yields = outranks(claimant, holder)
	                      ? holder->offer != SG_OFFERS_NOTHING
	                      : holder->offer == SG_OFFERS_PARKING && at_ns >= holder->parkable_ns;

	return yields && holder->job != claimant->job ? sg_min(holder->held_bytes, LARGEST_BYTES)
	                                              : 0;
}

uint64_t sg_yield_offered_bytes(const struct sg_holders *holders, const struct sg_holder *claimant,
                                uint64_t idle_since_ns, uint64_t at_ns)
{
	uint64_t bytes = 0;

	SG_EACH_HOLDER(holder, holders)
		if (outranks(claimant, holder) || holder->active_ns <= idle_since_ns)
			bytes += offered_by(holder, claimant, at_ns);
	return bytes;
}

static bool claims_before(const struct sg_holder *a, const struct sg_holder *b)
{
	if (outranks(a, b) || outranks(b, a))
		return outranks(a, b);
	return a->claim.since_ns != b->claim.since_ns ? a->claim.since_ns < b->claim.since_ns
	                                              : a->key < b->key;
}

bool sg_yield_has_prior_claim(const struct sg_holders *holders, const struct sg_holder *claimant,
                              uint64_t now_ns)
{
	SG_EACH_HOLDER(holder, holders)
		if (holder->claim.since_ns && now_ns < holder->claim.binds_until_ns &&
		    holder->process != claimant->process && claims_before(holder, claimant))
			return true;
	return false;
}

/* One that has waited in vain for too long stands back. */
static const struct sg_holder *first_claimant(const struct sg_holders *holders, uint64_t now_ns)
{
	const struct sg_holder *first = NULL;

	SG_EACH_HOLDER(holder, holders) {
		bool binds = now_ns < holder->claim.binds_until_ns;

		if (holder->claim.since_ns &&
		    (!first || (binds != (now_ns < first->claim.binds_until_ns)
		                        ? binds
		                        : claims_before(holder, first))))
			first = holder;
	}
	return first;
}

/* Parking loses no work, so it comes before eviction. Then backfill, and then the longest idle. */
static bool yields_before(const struct sg_holder *a, const struct sg_holder *b)
{
	if (a->offer != b->offer)
		return a->offer < b->offer;
	if (outranks(a, b) || outranks(b, a))
		return outranks(b, a);

	/* Busy backfill is always just active, so that would make the order change. */
	return !a->is_backfill && a->active_ns != b->active_ns ? a->active_ns < b->active_ns
	                                                       : a->key < b->key;
}

bool sg_yield_is_due(const struct sg_holders *holders, const struct sg_holder *own, uint64_t now_ns)
{
	const struct sg_holder *claimant = first_claimant(holders, now_ns);
	uint64_t before_bytes = 0;

	if (!claimant || !offered_by(own, claimant, now_ns))
		return false;
	SG_EACH_HOLDER(holder, holders) {
		/* The claim does not know yet what that has freed. */
		if (holder->moved_ns > claimant->claim.measured_ns && holder->moved_ns <= now_ns)
			return false;
		if (holder->key != own->key && yields_before(holder, own))
			before_bytes += offered_by(holder, claimant, now_ns);
	}
	return before_bytes < claimant->claim.short_bytes;
}
