/* What is billed for a program that syncs after each short kernel. */
#include "job/time/estimate.h"
#include "job/time/stops.h"
#include "support.h"

#define KERNEL_NS (20 * SG_US)
#define PENDING_NS (30 * SG_US) /* with the launch's latency */
#define LAUNCHES 64

static struct sg_estimate estimate;

struct sg_stop sg_stops_latest(uint64_t now_ns)
{
	(void)now_ns;
	return (struct sg_stop){0};
}

/* Returns what one sample bills. The meter ends the stamps only then, and there are few. */
static uint64_t launch_and_sample(unsigned launches)
{
	struct sg_stamp stamps[LAUNCHES];
	unsigned count = 0, epoch = estimate.epoch;

	for (unsigned i = 0; i < launches; i++) {
		if (!sg_estimate_launch(&estimate, 0))
			continue;
		if (count < LAUNCHES)
			sg_stamp_begin(&stamps[count++], &estimate, 0);
		else
			sg_estimate_skip_stamp(&estimate, 0);
	}
	for (unsigned i = 0; i < count; i++)
		sg_stamp_end(&stamps[i], &estimate, KERNEL_NS, false);

	struct sg_sample sample = {launches * PENDING_NS, .is_accounted = epoch == estimate.epoch};

	return sg_estimate_own_ns(&estimate, &sample);
}

TEST(a_new_kernel_that_runs_out_of_stamps_is_billed_its_pending_time)
{
	estimate = (struct sg_estimate){.is_on = true};
	assert_int_equal(launch_and_sample(100), 100 * PENDING_NS);
}

TEST(launches_of_unknown_length_add_nothing_to_later_bills)
{
	estimate = (struct sg_estimate){.is_on = true};

	uint64_t billed_ns = launch_and_sample(100);

	for (int i = 0; i < 25; i++)
		billed_ns += launch_and_sample(LAUNCHES);

	uint64_t true_ns = (100 + 25 * LAUNCHES) * KERNEL_NS;

	assert_in_range(billed_ns, true_ns - SG_MS, true_ns + SG_MS);
}

RUN(cmocka_unit_test(a_new_kernel_that_runs_out_of_stamps_is_billed_its_pending_time),
    cmocka_unit_test(launches_of_unknown_length_add_nothing_to_later_bills))
