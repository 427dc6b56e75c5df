#include "core/base/system.h"
#include "core/state/timeline.h"
#include "support.h"

static uint64_t sum_of(const struct sg_timeline_steps *steps, size_t from, size_t to)
{
	uint64_t ns = 0;

	while (from < to)
		ns += steps->busy_ns[from++];
	return ns;
}

TEST(work_keeps_its_place_and_its_sum_at_every_age)
{
	for (uint64_t age_ns = 3 * SG_SECOND; age_ns < 365 * 86400 * SG_SECOND;
	     age_ns += age_ns / 7) {
		struct sg_timeline timeline = {0};

		sg_timeline_add(&timeline, 0, age_ns / 4, age_ns / 8);
		sg_timeline_add(&timeline, age_ns - 1, age_ns, 1);

		struct sg_timeline_steps steps = sg_timeline_read(&timeline, age_ns);
		size_t quarter = age_ns / 4 / steps.step_ns;

		assert_in_range(steps.count, SG_TIMELINE_STEPS / 2 + 1, SG_TIMELINE_STEPS);
		assert_in_range(steps.busy_ns[0], steps.step_ns / 2 - 1000,
		                steps.step_ns / 2 + 1000);
		assert_int_equal(sum_of(&steps, 0, quarter + 1), age_ns / 8);
		assert_int_equal(sum_of(&steps, quarter + 1, steps.count - 1), 0);
		assert_int_equal(steps.busy_ns[steps.count - 1], 1);
	}
}

TEST(any_time_has_a_bin)
{
	struct sg_timeline timeline = {0};

	sg_timeline_add(&timeline, UINT64_MAX, UINT64_MAX, 5);
	sg_timeline_add(&timeline, 9, 0, 7);
	assert_int_equal(sg_timeline_read(&timeline, UINT64_MAX).busy_ns[SG_TIMELINE_STEPS - 1], 5);
	assert_int_equal(sg_timeline_read(&timeline, 0).busy_ns[0], 7);
}

RUN(cmocka_unit_test(work_keeps_its_place_and_its_sum_at_every_age),
    cmocka_unit_test(any_time_has_a_bin))
