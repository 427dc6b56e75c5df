#include "job/time/estimate.h"

#include "core/state/ledger.h"
#include "job/time/stops.h"

#define STAMP_EVERY_NS (10 * SG_MS)

/* A card runs each process for about 2 ms. A short kernel seldom has that between its stamps. */
#define SLICE_NS (2 * SG_MS)
#define OUTLIER_NS (SLICE_NS / 3)
#define MOST_OUTLIERS 3

/* In place of a count of outliers. A first launch may have loaded or compiled its kernel. */
#define FIRST_SAMPLE UINT8_MAX

/* Work and pending time are seen at different moments. Either waits this long for the other. */
#define LONGEST_CARRY_NS ((int64_t)(200 * SG_MS))
#define LONGEST_ADVANCE_NS ((int64_t)(20 * SG_MS))

#define LONGEST_LAUNCH_LATENCY_NS (500 * SG_US)
#define KEPT_PER_SAMPLE 0.95

/* At random, so that no rhythm of the program's can hide a kernel. */
static void plan_next_stamp(struct sg_estimate *estimate)
{
	estimate->until_stamp_ns = (int64_t)(sg_mix(estimate->launches) % (2 * STAMP_EVERY_NS));
}

void sg_estimate_skip_stamp(struct sg_estimate *estimate, unsigned slot)
{
	/* The new epoch has its pending time billed, so the guess at its length must not be. */
	if (!estimate->lengths_ns[slot]) {
		estimate->epoch++;
		estimate->correction_ns -= (int64_t)SG_UNKNOWN_KERNEL_NS;
	}
	plan_next_stamp(estimate);
}

void sg_stamp_begin(struct sg_stamp *stamp, struct sg_estimate *estimate, unsigned slot)
{
	if (!estimate->lengths_ns[slot]) {
		estimate->expected_ns += SG_UNTRIED_KERNEL_NS;
		estimate->correction_ns -= (int64_t)SG_UNTRIED_KERNEL_NS;
	}
	*stamp =
		(struct sg_stamp){.slot = slot,
	                          .epoch = estimate->epoch,
	                          .expected_ns = estimate->lengths_ns[slot] ?: SG_UNKNOWN_KERNEL_NS,
	                          .position_ns = estimate->expected_ns,
	                          .launched_ns = sg_monotonic_ns()};
	estimate->correction_ns -= (int64_t)stamp->expected_ns;
	plan_next_stamp(estimate);
}

void sg_stamp_run(struct sg_stamp *stamp, struct sg_estimate *estimate)
{
	uint64_t now_ns = sg_monotonic_ns();

	if (stamp->running_ns && now_ns - stamp->running_ns < SG_SHORTEST_STOP_NS) {
		stamp->counted_ns += now_ns - stamp->running_ns;
		estimate->correction_ns += (int64_t)(now_ns - stamp->running_ns);
	}
	stamp->running_ns = now_ns;
}

/* Whether the sample probably holds a neighbour's slice. Several in a row are believed. */
static bool is_outlier(struct sg_estimate *estimate, unsigned slot, uint64_t ns, bool is_shared)
{
	uint64_t mean_ns = estimate->lengths_ns[slot];
	bool is_suspect =
		is_shared && mean_ns < SLICE_NS && ns > mean_ns + OUTLIER_NS && ns < 4 * SLICE_NS;

	if (!is_suspect)
		estimate->outliers[slot] = 0;
	return is_suspect && estimate->outliers[slot] < MOST_OUTLIERS && ++estimate->outliers[slot];
}

void sg_stamp_end(struct sg_stamp *stamp, struct sg_estimate *estimate, uint64_t ns, bool is_shared)
{
	uint64_t mean_ns = estimate->lengths_ns[stamp->slot], now_ns = sg_monotonic_ns();

	if (ns > SG_SHORTEST_STOP_NS && sg_stops_latest(now_ns).to_ns > stamp->launched_ns) {
		ns = sg_max(stamp->counted_ns, mean_ns);
	} else if (!mean_ns || estimate->outliers[stamp->slot] == FIRST_SAMPLE) {
		estimate->lengths_ns[stamp->slot] = sg_max(ns, 1);
		estimate->outliers[stamp->slot] = mean_ns ? 0 : FIRST_SAMPLE;
	} else if (is_outlier(estimate, stamp->slot, ns, is_shared)) {
		ns = mean_ns;
	} else {
		estimate->lengths_ns[stamp->slot] = sg_max((3 * mean_ns + ns) / 4, 1);
	}
	estimate->correction_ns += (int64_t)(ns - stamp->counted_ns);
	SG_RAISE(&estimate->finished_ns, stamp->position_ns);
	sg_estimate_note_end(estimate, ns, now_ns);
}

void sg_estimate_note_end(struct sg_estimate *estimate, uint64_t ns, uint64_t now_ns)
{
	SG_RAISE(&estimate->next_end_ns, now_ns + 2 * sg_min(ns, SG_LONGEST_AWAITED_NS));
}

void sg_stamp_cancel(struct sg_stamp *stamp, struct sg_estimate *estimate)
{
	estimate->correction_ns += (int64_t)(stamp->expected_ns - stamp->counted_ns);
	sg_estimate_skip_stamp(estimate, stamp->slot);
}

static int64_t clamp(int64_t value, int64_t least, int64_t most)
{
	return value < least ? least : value > most ? most : value;
}

/* Returns the launches since the last sample. */
static uint64_t add_sample(struct sg_estimate *estimate, const struct sg_sample *sample)
{
	uint64_t launches = estimate->launches - estimate->seen_launches;
	uint64_t expected_ns = estimate->expected_ns;
	uint64_t total_ns = expected_ns + (uint64_t)estimate->correction_ns;

	estimate->seen_launches += launches;
	estimate->unbilled_work_ns += (int64_t)(total_ns - estimate->seen_ns);
	estimate->unbilled_pending_ns += (int64_t)sample->pending_ns;
	estimate->seen_ns = total_ns;
	if (!sample->is_busy)
		SG_RAISE(&estimate->finished_ns, expected_ns);

	estimate->recent_launches = estimate->recent_launches * KEPT_PER_SAMPLE + (double)launches;
	estimate->recent_pending_ns =
		estimate->recent_pending_ns * KEPT_PER_SAMPLE + (double)sample->pending_ns;
	estimate->pending_per_launch_ns =
		(uint64_t)(estimate->recent_pending_ns / (estimate->recent_launches + 1));
	return launches;
}

uint64_t sg_estimate_own_ns(struct sg_estimate *estimate, const struct sg_sample *sample)
{
	uint64_t launches = add_sample(estimate, sample), finished_ns = estimate->finished_ns;
	int64_t queued_ns = (int64_t)(estimate->expected_ns - finished_ns);
	int64_t least_ns = (int64_t)sample->pending_ns;

	/* Pending time goes unbilled only where something explains it. */
	if (estimate->is_on && sample->is_accounted)
		least_ns =
			sample->may_wait
				? 0
				: clamp(least_ns - (int64_t)(launches * LONGEST_LAUNCH_LATENCY_NS),
		                        0, least_ns);

	int64_t own_ns = clamp(estimate->unbilled_work_ns, least_ns, estimate->unbilled_pending_ns);

	estimate->unbilled_work_ns =
		estimate->is_on ? clamp(estimate->unbilled_work_ns - own_ns, -LONGEST_ADVANCE_NS,
	                                queued_ns + LONGEST_CARRY_NS)
				: 0;
	estimate->unbilled_pending_ns =
		clamp(estimate->unbilled_pending_ns - own_ns, 0, LONGEST_CARRY_NS);
	return (uint64_t)own_ns;
}
