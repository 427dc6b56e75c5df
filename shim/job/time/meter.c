#include "job/time/meter.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/prctl.h>

#include "core/base/system.h"
#include "hook/thread.h"
#include "job/job.h"
#include "job/recorder.h"
#include "job/time/card_time.h"
#include "job/time/gate.h"
#include "job/time/stops.h"

/* Mean times between samples. A short job, a burst after a pause and a shared card need FAST_NS. */
#define FAST_NS (2 * SG_MS)
#define STEADY_NS (20 * SG_MS)
#define FAST_AT_START_NS (10 * SG_SECOND)
#define FAST_AFTER_WAKING_NS (100 * SG_MS)

#define ON_TIME_NS (250 * SG_US)
#define IDLE_AFTER_NS (250 * SG_MS)
#define LONGEST_IDLE_NS (30 * SG_SECOND)

#define LONGEST_EXIT_WAIT_NS (500 * SG_MS)

static void forget_in_child(void);

static struct sg_mutex lock = SG_MUTEX(forget_in_child);
static atomic_uint is_running, wakings;
static atomic_bool is_stopping;
static _Atomic uint64_t fast_until_ns;

static void forget_in_child(void)
{
	is_running = false;
	fast_until_ns = 0;
	sg_gate_set(SG_GATE_METER_IDLE, true);
	SG_EACH_CARD(card)
		card->time->found.is_busy = card->time->sampling.was_busy = false;
}

/* A steady period picks one of the fast periods in it, so processes at both rates coincide. */
static uint64_t sample_time_in(uint64_t period, uint64_t period_ns)
{
	uint64_t fast_per_period = period_ns / FAST_NS;
	uint64_t fast = period * fast_per_period + sg_mix(~period) % fast_per_period;

	return fast * FAST_NS + sg_mix(fast) % FAST_NS;
}

/*
 * Each period has one sample, at a random moment, so that no rhythm of the job's can avoid them.
 * That has half the error of Poisson intervals. The moments are drawn from the clock alone, so all
 * of a job's processes sample together, and the union of what they bill is not inflated.
 */
static uint64_t next_sample_ns(uint64_t now_ns)
{
	uint64_t period_ns = now_ns < fast_until_ns ? FAST_NS : STEADY_NS;
	uint64_t sample_ns = sample_time_in(now_ns / period_ns, period_ns);

	return sample_ns > now_ns ? sample_ns : sample_time_in(now_ns / period_ns + 1, period_ns);
}

/* Moves `*previous_ns` to this sample. Returns whether work is pending. */
static bool sample(uint64_t planned_ns, uint64_t *previous_ns)
{
	uint64_t start_ns = sg_monotonic_ns();
	uint64_t sample_ns = start_ns - planned_ns < ON_TIME_NS ? planned_ns : start_ns;

	sg_stops_watch(start_ns);
	if (sample_ns - *previous_ns > SG_SHORTEST_STOP_NS)
		*previous_ns = sample_ns - FAST_NS;

	bool is_pending = sg_probes_sample();

	SG_EACH_CARD(card)
		if (sg_sampling_take(card, *previous_ns, sample_ns))
			fast_until_ns = sg_max(fast_until_ns, sample_ns + 2 * FAST_NS);
	*previous_ns = sample_ns;
	return is_pending;
}

static void sleep_until(uint64_t deadline_ns, unsigned wakings_seen)
{
	while (wakings == wakings_seen && !is_stopping && sg_monotonic_ns() < deadline_ns)
		sg_thread_wait(&wakings, wakings_seen, deadline_ns);
}

static void sample_until_idle(void)
{
	/* As if the last sample had been an ordinary interval ago, which keeps the first unbiased.
	 */
	uint64_t previous_ns = sg_monotonic_ns() - FAST_NS, active_ns = previous_ns;

	for (bool is_last = false; !is_last;) {
		uint64_t planned_ns = next_sample_ns(sg_monotonic_ns());

		sleep_until(planned_ns, wakings);
		is_last = is_stopping;
		if (sample(planned_ns, &previous_ns))
			active_ns = previous_ns;
		sg_time_shares_end_paused_turns();
		is_last |= previous_ns - active_ns > IDLE_AFTER_NS && !sg_time_shares_any_joined();
	}
}

/*
 * Returns whether to go on. A launch that passed the open gate may still be compiling its kernel,
 * so the thread keeps sampling, ever more rarely, before it ends.
 */
static bool idle(void)
{
	unsigned seen = wakings;

	sg_gate_set(SG_GATE_METER_IDLE, true);
	sg_time_shares_leave();
	for (uint64_t pause_ns = STEADY_NS; pause_ns < LONGEST_IDLE_NS; pause_ns *= 2) {
		sg_stops_unwatch();
		sleep_until(sg_monotonic_ns() + pause_ns, seen);
		if (is_stopping || wakings != seen)
			break;

		uint64_t previous_ns = sg_monotonic_ns() - pause_ns;

		if (sample(0, &previous_ns))
			sg_meter_wake();
	}

	SG_LOCKED(&lock);

	sg_stops_unwatch();
	is_running = !is_stopping && wakings != seen;
	return is_running;
}

static void *run(void *unused)
{
	(void)unused;
	prctl(PR_SET_NAME, "slotgpu");
	do
		sample_until_idle();
	while (idle());
	sg_thread_wake(&is_running);
	return NULL;
}

/* Registered after the runtime's own exit handlers, so it runs before them. */
static void stop(void)
{
	uint64_t deadline_ns = sg_monotonic_ns() + LONGEST_EXIT_WAIT_NS;

	is_stopping = true;
	wakings++;
	sg_thread_wake(&wakings);
	while (is_running && sg_monotonic_ns() < deadline_ns)
		sg_thread_wait(&is_running, true, deadline_ns);
}

static void start(void)
{
	static bool stops_at_exit;
	const struct sg_limits *limits = &sg_job()->slot.limits;

	if (!stops_at_exit)
		stops_at_exit = atexit(stop) == 0;
	if (sg_thread_start(run))
		return;
	is_running = false;
	sg_recorder_degrade("cannot start a thread, so this process's GPU time is not measured%s; "
	                    "check the job's limits on processes and memory",
	                    limits->time_ppm || limits->weight
	                            ? ", and neither its time limit nor its weight holds"
	                            : "");
	SG_EACH_CARD(card)
		sg_busy_time_give_up(card);
}

void sg_meter_wake(void)
{
	uint64_t now_ns = sg_monotonic_ns();
	int saved = errno;
	bool must_start;

	sg_recorder_open();
	sg_mutex_lock(&lock);
	if (fast_until_ns < now_ns + FAST_AFTER_WAKING_NS)
		fast_until_ns = now_ns + (fast_until_ns ? FAST_AFTER_WAKING_NS : FAST_AT_START_NS);

	/* Until the time shares are updated, it is not known whether a launch may go ahead. */
	sg_gate_set(SG_GATE_REGULATED, true);
	sg_gate_set(SG_GATE_METER_IDLE, false);
	wakings++;
	must_start = !is_stopping && !atomic_exchange(&is_running, true);
	sg_mutex_unlock(&lock);
	if (must_start)
		start();
	else
		sg_thread_wake(&wakings);
	errno = saved;
}
