#include "core/state/yield.h"
#include "support.h"

#define NOW_NS 1000

static struct sg_holders holders;

static struct sg_holder *add(struct sg_holder holder)
{
	holder.key = holder.process = holder.job = (uint64_t)holders.count + 1;
	holders.at[holders.count] = holder;
	return &holders.at[holders.count++];
}

static struct sg_holder *start_with_claim(uint64_t bytes, bool is_backfill)
{
	holders.count = 0;
	return add((struct sg_holder){.is_backfill = is_backfill,
	                              .claim = {NOW_NS - 10, bytes, NOW_NS, 2 * NOW_NS}});
}

static struct sg_holder *add_idle(uint64_t active_ns)
{
	return add((struct sg_holder){
		.offer = SG_OFFERS_PARKING, .held_bytes = 10, .active_ns = active_ns});
}

static struct sg_holder *add_busy_backfill(enum sg_offer offer)
{
	return add((struct sg_holder){.is_backfill = true,
	                              .offer = offer,
	                              .held_bytes = 10,
	                              .active_ns = NOW_NS,
	                              .parkable_ns = 2 * NOW_NS});
}

/* A letter for each holder that must yield: A for the first after the claimant. */
static const char *due(void)
{
	static char letters[SG_MAX_HOLDERS];
	char *next = letters;

	SG_EACH_HOLDER(holder, &holders)
		if (sg_yield_is_due(&holders, holder, NOW_NS))
			*next++ = (char)('A' + (holder - holders.at) - 1);
	*next = '\0';
	return letters;
}

TEST(no_more_yield_than_the_claim_needs_and_eviction_comes_last)
{
	static const char *const expected[] = {"", "D", "CD", "BCD", "ABCD"};

	for (size_t i = 0; i < SG_COUNT(expected); i++) {
		start_with_claim(10 * i, false);
		add_busy_backfill(SG_OFFERS_EVICTION);
		add_idle(20);
		add_idle(10);
		add_busy_backfill(SG_OFFERS_PARKING);
		assert_string_equal(due(), expected[i]);
	}
}

TEST(backfill_gets_room_only_from_those_that_idle)
{
	const struct sg_holder *claimant = start_with_claim(30, true);

	add_busy_backfill(SG_OFFERS_EVICTION)->parkable_ns = 0;
	add_busy_backfill(SG_OFFERS_PARKING);
	add_idle(10);
	assert_string_equal(due(), "C");
	assert_int_equal(sg_yield_offered_bytes(&holders, claimant, NOW_NS, NOW_NS), 10);
}

TEST(a_job_does_not_park_itself)
{
	const struct sg_holder *claimant = start_with_claim(10, false);

	add_idle(10)->job = claimant->job;
	assert_string_equal(due(), "");
}

TEST(nobody_yields_to_a_claim_that_has_not_seen_the_last_move)
{
	struct sg_holder *claimant = start_with_claim(10, false);

	add_idle(10);
	add((struct sg_holder){.offer = SG_OFFERS_PARKING, .moved_ns = NOW_NS});
	assert_string_equal(due(), "A");
	claimant->claim.measured_ns--;
	assert_string_equal(due(), "");
}

TEST(an_owners_claim_comes_before_an_older_one_of_backfill_until_it_lapses)
{
	const struct sg_holder *backfill = start_with_claim(10, true);
	const struct sg_holder *owner =
		add((struct sg_holder){.claim = {NOW_NS, 1, 0, NOW_NS + 1}});

	assert_false(sg_yield_has_prior_claim(&holders, owner, NOW_NS));
	assert_true(sg_yield_has_prior_claim(&holders, backfill, NOW_NS));
	assert_false(sg_yield_has_prior_claim(&holders, backfill, NOW_NS + 1));
}

RUN(cmocka_unit_test(no_more_yield_than_the_claim_needs_and_eviction_comes_last),
    cmocka_unit_test(backfill_gets_room_only_from_those_that_idle),
    cmocka_unit_test(a_job_does_not_park_itself),
    cmocka_unit_test(nobody_yields_to_a_claim_that_has_not_seen_the_last_move),
    cmocka_unit_test(an_owners_claim_comes_before_an_older_one_of_backfill_until_it_lapses))
