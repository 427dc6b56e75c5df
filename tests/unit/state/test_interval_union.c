#include "core/state/interval_union.h"
#include "support.h"

#define CELL SG_INTERVAL_CELL_NS
#define START (1000000 * CELL)

TEST(overlaps_count_once_in_any_order)
{
	enum { CELLS = 4000 };
	static struct sg_interval_union intervals;
	static bool truth[CELLS];
	uint64_t seed = 1, expected = 0;

	for (int i = 0; i < 100; i++) {
		uint64_t from = draw(&seed, CELLS - 70), to = from + draw(&seed, 70);

		sg_interval_union_add(&intervals, START + from * CELL, START + to * CELL,
		                      START + CELLS * CELL);
		for (; from < to; truth[from++] = true)
			expected += !truth[from];
		assert_int_equal(intervals.total_ns, expected * CELL);
	}
}

TEST(intervals_shorter_than_a_cell_are_right_on_average)
{
	static struct sg_interval_union intervals;
	uint64_t seed = 2, now = START;

	for (int i = 0; i < 100000; i++) {
		now += 20 * SG_US + draw(&seed, 200 * SG_US);
		sg_interval_union_add(&intervals, now - 10 * SG_US, now, now);
	}
	assert_in_range(intervals.total_ns, 980 * SG_MS, 1020 * SG_MS);
}

TEST(an_interval_longer_than_the_ring_counts_whole_and_only_once)
{
	static struct sg_interval_union intervals;
	uint64_t end = START + 100000 * CELL;

	sg_interval_union_add(&intervals, START, end, end);
	sg_interval_union_add(&intervals, START, end, end);
	assert_int_equal(intervals.total_ns, end - START);
}

RUN(cmocka_unit_test(overlaps_count_once_in_any_order),
    cmocka_unit_test(intervals_shorter_than_a_cell_are_right_on_average),
    cmocka_unit_test(an_interval_longer_than_the_ring_counts_whole_and_only_once))
