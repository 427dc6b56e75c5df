/* The turn rule on a virtual clock, over a model of a card that is shared in slices. */
#include <math.h>

#include "core/gpu/limits.h"
#include "core/state/turn.h"
#include "support.h"

#define TICK_NS (100 * SG_US)
#define START_NS (1000 * SG_SECOND)
#define MOST_JOBS 8
#define ENDLESS UINT64_MAX

struct job {
	uint64_t kernel_ns, pause_ns; /* it launches one kernel at a time, and pauses after each */
	uint64_t frozen_from_ns, start_ns;
	uint32_t weight, limit_ppm;

	struct sg_turn turn;
	struct sg_need need;
	int64_t origin_ns;
	bool is_resting;
	uint64_t left_ns, next_launch_ns, used_ns, waiting_since_ns, longest_wait_ns;
};

struct card {
	struct job jobs[MOST_JOBS];
	int count;
	const struct sg_peer_state *intruder; /* one more peer, with a fresh heartbeat */
	uint64_t now_ns, ticks, overlap_ns;
};

static bool is_present(const struct job *job, uint64_t now_ns)
{
	return now_ns >= START_NS + job->start_ns &&
	       !(job->frozen_from_ns && now_ns >= START_NS + job->frozen_from_ns);
}

static int read_peer_dir(const struct card *card, const struct job *reader,
                         struct sg_peer_state *peers)
{
	int count = 0;

	for (const struct job *job = card->jobs; job < card->jobs + card->count; job++)
		if (job != reader && sg_peer_state_counts(&job->turn.state, card->now_ns))
			peers[count++] = job->turn.state;
	if (card->intruder) {
		peers[count] = *card->intruder;
		peers[count].heartbeat_ns = card->now_ns;
		count += sg_peer_state_counts(&peers[count], card->now_ns);
	}
	return count;
}

static void step_job(const struct card *card, struct job *job)
{
	struct sg_peer_state peers[MOST_JOBS + 1];
	int count = read_peer_dir(card, job, peers);
	uint64_t now_ns = card->now_ns;
	bool is_ready = !job->left_ns && now_ns >= job->next_launch_ns;

	if (is_ready && job->limit_ppm)
		job->is_resting = sg_limit_rest_ns(&job->origin_ns, job->limit_ppm, job->used_ns,
		                                   job->is_resting, now_ns);
	job->turn.state.job = (uint64_t)(job - card->jobs) + 1;
	job->turn.state.weight = job->weight;
	job->need.takes_turns = count > 0;
	job->need.is_busy = job->left_ns;
	job->need.working_ppm = SG_WHOLE;
	job->need.wants = is_ready && !job->is_resting;
	sg_turn_step(&job->turn, &job->need, peers, count, now_ns);
	if (!job->need.wants) {
		job->waiting_since_ns = now_ns;
	} else if (sg_phase_may_launch(job->turn.state.phase)) {
		job->left_ns = job->kernel_ns;
		job->need.launch_ns = now_ns;
	} else if (job->waiting_since_ns) {
		job->longest_wait_ns = sg_max(job->longest_wait_ns, now_ns - job->waiting_since_ns);
	}
}

static void run(struct card *card, uint64_t seconds)
{
	for (card->now_ns = START_NS; card->now_ns < START_NS + seconds * SG_SECOND;
	     card->now_ns += TICK_NS) {
		struct job *busy[MOST_JOBS];
		uint64_t count = 0;

		for (struct job *job = card->jobs; job < card->jobs + card->count; job++) {
			if (!is_present(job, card->now_ns))
				continue;
			step_job(card, job);
			if (job->left_ns)
				busy[count++] = job;
		}
		if (!count)
			continue;

		struct job *served = busy[card->ticks++ % count];

		card->overlap_ns += count > 1 ? TICK_NS : 0;
		served->used_ns += TICK_NS;
		served->left_ns -= sg_min(served->left_ns, TICK_NS);
		served->next_launch_ns = card->now_ns + served->pause_ns;
	}
}

/* In tenths of a percent. */
static uint64_t part(const struct card *card, uint64_t ns)
{
	return 1000 * ns / (card->now_ns - START_NS);
}

TEST(random_hogs_get_their_weights_whatever_their_kernels)
{
	for (uint64_t round = 0; round < 25; round++) {
		uint64_t seed = round, weights = 0, used_ns = 0;
		struct card card = {.count = 2 + (int)draw(&seed, MOST_JOBS - 1)};

		for (int i = 0; i < card.count; i++) {
			card.jobs[i] = (struct job){.kernel_ns = (200 * SG_US) << draw(&seed, 9),
			                            .weight = 1 + (uint32_t)draw(&seed, 8)};
			weights += card.jobs[i].weight;
		}
		run(&card, 20);
		for (int i = 0; i < card.count; i++) {
			assert_float_equal(part(&card, card.jobs[i].used_ns),
			                   1000.0 * card.jobs[i].weight / weights, 10);
			used_ns += card.jobs[i].used_ns;
		}
		assert_in_range(part(&card, used_ns), 985, 1000);
		assert_in_range(part(&card, card.overlap_ns), 0, 10);
	}
}

TEST(weights_hold_for_kernels_of_any_length_with_pauses_between)
{
	const uint64_t lengths_ms[] = {1, 100, 400, 1500, 5000};

#ifdef __SANITIZE_ADDRESS__
	skip(); /* it would take a minute, on paths that the other tests take too */
#endif
	for (size_t i = 0; i < SG_COUNT(lengths_ms) * SG_COUNT(lengths_ms); i++) {
		uint64_t light_ns = lengths_ms[i / SG_COUNT(lengths_ms)] * SG_MS;
		uint64_t heavy_ns = lengths_ms[i % SG_COUNT(lengths_ms)] * SG_MS;
		struct card card = {
			{{.kernel_ns = light_ns, .pause_ns = light_ns / 1000, .weight = 1},
		         {.kernel_ns = heavy_ns, .pause_ns = heavy_ns / 1000, .weight = 9}},
			.count = 2};

		run(&card, 10 + 100 * sg_max(light_ns, heavy_ns) / SG_SECOND);
		assert_in_range(part(&card, card.jobs[0].used_ns), 85, 115);
		assert_in_range(part(&card, card.jobs[1].used_ns), 880, 915);
	}
}

TEST(a_limit_is_repaid_in_full_however_long_the_kernel)
{
	struct card card = {{{.kernel_ns = 40 * SG_SECOND, .weight = 1, .limit_ppm = 100000}},
	                    .count = 1};

	run(&card, 795);
	assert_in_range(part(&card, card.jobs[0].used_ns), 99, 102);
}

TEST(a_competitor_takes_an_equal_part_or_what_it_needs)
{
	const struct sg_peer_state peers[] = {{.busy = 1 + 900, .family = 1},
	                                      {.busy = 1, .family = 2},
	                                      {.busy = 1, .family = 2, .phase = SG_WAITING},
	                                      {.busy = 0, .family = 2},
	                                      {.busy = UINT16_MAX, .family = 3}};

	assert_int_equal(sg_competitors_ppm(peers, 0, 0), 0);
	assert_int_equal(sg_competitors_ppm(peers, 1, 0), 100000);
	assert_int_equal(sg_competitors_ppm(peers, 4, 0), 550000);
	assert_int_equal(sg_competitors_ppm(peers, 4, 1), 500000);
	assert_int_equal(sg_competitors_ppm(peers + 4, 1, 0), 1000);
}

TEST(a_modest_job_gets_all_that_it_asks_and_the_hog_the_rest)
{
	struct card card = {{{.kernel_ns = 10 * SG_MS, .pause_ns = 90 * SG_MS, .weight = 1},
	                     {.kernel_ns = SG_MS, .weight = 1}},
	                    .count = 2};

	run(&card, 20);
	assert_in_range(part(&card, card.jobs[0].used_ns), 95, 100);
	assert_in_range(part(&card, card.jobs[1].used_ns), 880, 905);
}

TEST(a_job_with_short_pauses_keeps_its_turn)
{
	struct card card = {{{.kernel_ns = 200 * SG_US, .pause_ns = 300 * SG_US, .weight = 1},
	                     {.kernel_ns = 20 * SG_MS, .weight = 1}},
	                    .count = 2};

	run(&card, 20);
	assert_in_range(part(&card, card.jobs[1].used_ns), 490, 510);
	assert_in_range(part(&card, card.jobs[0].used_ns), 240, 260);
}

TEST(a_latecomer_is_owed_nothing_for_the_time_before_it_came)
{
	struct card card = {{{.kernel_ns = SG_MS, .weight = 1},
	                     {.kernel_ns = SG_MS, .weight = 1},
	                     {.kernel_ns = SG_MS, .weight = 1, .start_ns = 14 * SG_SECOND}},
	                    .count = 3};

	run(&card, 20);
	assert_in_range(part(&card, card.jobs[2].used_ns), 95, 105);
}

TEST(a_frozen_holder_costs_its_heartbeat)
{
	struct card card = {{{.kernel_ns = SG_MS, .weight = 1},
	                     {.kernel_ns = ENDLESS, .weight = 1, .frozen_from_ns = 50 * SG_MS}},
	                    .count = 2};

	run(&card, 2);
	assert_in_range(card.jobs[0].longest_wait_ns, SG_TURN_STALE_NS,
	                SG_TURN_STALE_NS + 50 * SG_MS);
}

TEST(an_endless_kernel_is_waited_for_once)
{
	struct card card = {{{.kernel_ns = SG_MS, .pause_ns = 5 * SG_MS, .weight = 1},
	                     {.kernel_ns = ENDLESS, .weight = 1}},
	                    .count = 2};

	run(&card, 20);
	assert_in_range(card.jobs[0].longest_wait_ns, 400 * SG_MS, SG_TURN_PATIENCE_NS + SG_MS);
	assert_in_range(part(&card, card.jobs[0].used_ns), 130, 200);
}

TEST(no_peer_state_holds_a_job_up_for_long)
{
	const double times[] = {0, -1e17, 1e17, 1e300, NAN, -INFINITY};

	for (uint64_t round = 0; round < 60; round++) {
		uint64_t seed = round;
		struct sg_peer_state intruder = {.job = draw(&seed, 3),
		                                 .virtual_ns = times[draw(&seed, SG_COUNT(times))],
		                                 .weight = (uint32_t)draw(&seed, 3) * INT32_MAX,
		                                 .phase =
		                                         (uint32_t)draw(&seed, SG_PHASE_COUNT + 1)};
		struct card card = {
			{{.kernel_ns = SG_MS, .weight = 1}}, .count = 1, .intruder = &intruder};

		run(&card, 5);
		assert_in_range(card.jobs[0].longest_wait_ns, 0, SG_TURN_LONGEST_WAIT_NS + SG_MS);
		assert_true(card.jobs[0].used_ns >= 50 * SG_MS);
	}
}

TEST(a_limit_holds_for_any_kernel_and_leaves_the_rest_to_others)
{
	for (uint64_t kernel_ns = 200 * SG_US; kernel_ns < 60 * SG_MS; kernel_ns *= 4) {
		struct card card = {{{.kernel_ns = kernel_ns, .weight = 1, .limit_ppm = 300000},
		                     {.kernel_ns = SG_MS, .weight = 1, .start_ns = 10 * SG_SECOND}},
		                    .count = 2};

		run(&card, 20);
		assert_in_range(part(&card, card.jobs[0].used_ns), 295, 305);
		assert_in_range(part(&card, card.jobs[1].used_ns), 335, 355);
	}
}

TEST(only_jobs_of_short_kernels_and_one_weight_run_side_by_side)
{
	const struct sg_peer_state short_kernels = {.weight = 2, .has_short_kernels = true};
	const struct sg_peer_state peers[] = {
		short_kernels, {.weight = 2}, {.weight = 3, .has_short_kernels = true}};

	assert_true(sg_turn_is_needless(&short_kernels, peers, 1));
	assert_false(sg_turn_is_needless(&short_kernels, peers, 2));
	assert_false(sg_turn_is_needless(&short_kernels, peers + 2, 1));
	assert_false(sg_turn_is_needless(&peers[1], peers, 1));
}

RUN(cmocka_unit_test(only_jobs_of_short_kernels_and_one_weight_run_side_by_side),
    cmocka_unit_test(random_hogs_get_their_weights_whatever_their_kernels),
    cmocka_unit_test(weights_hold_for_kernels_of_any_length_with_pauses_between),
    cmocka_unit_test(a_limit_is_repaid_in_full_however_long_the_kernel),
    cmocka_unit_test(a_competitor_takes_an_equal_part_or_what_it_needs),
    cmocka_unit_test(a_modest_job_gets_all_that_it_asks_and_the_hog_the_rest),
    cmocka_unit_test(a_job_with_short_pauses_keeps_its_turn),
    cmocka_unit_test(a_latecomer_is_owed_nothing_for_the_time_before_it_came),
    cmocka_unit_test(a_frozen_holder_costs_its_heartbeat),
    cmocka_unit_test(an_endless_kernel_is_waited_for_once),
    cmocka_unit_test(no_peer_state_holds_a_job_up_for_long),
    cmocka_unit_test(a_limit_holds_for_any_kernel_and_leaves_the_rest_to_others))
