#include "job/time/meter.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/prctl.h>

#include "core/base/system.h"
#include "hook/thread.h"
#include "job/job.h"
#include "job/time/gate.h"
#include "job/time/stops.h"
#include "job/time/time_shares.h"

/* Mean times between looks. A short job, and a burst after a pause, need more of them. */
#define FAST_NS (2 * SG_MS)
#define STEADY_NS (20 * SG_MS)
#define FAST_AT_START_NS (10 * SG_SECOND)
#define FAST_AFTER_WAKING_NS (100 * SG_MS)

#define ON_TIME_NS (250 * SG_US)
#define IDLE_AFTER_NS (250 * SG_MS)
#define LONGEST_IDLE_NS (30 * SG_SECOND)

#define KEPT_PER_LOOK 0.97
#define LONGEST_EXIT_WAIT_NS (500 * SG_MS)

static void forget_in_child(void);

static struct sg_mutex lock = SG_MUTEX(forget_in_child);
static struct sg_probe *_Atomic probes;
static atomic_uint is_running, wakings;
static atomic_bool is_stopping;
static _Atomic uint64_t fast_until_ns;

static void forget_in_child(void)
{
	is_running = false;
	fast_until_ns = 0;
	sg_gate_set(SG_GATE_METER_IDLE, true);
	for (struct sg_card *card = sg_recorder_cards(); card; card = card->next)
		card->time.is_busy = card->time.was_busy = false;
}

void sg_meter_add_probe(struct sg_probe *probe)
{
	if (probe->is_listed || atomic_exchange(&probe->is_listed, true))
		return;
	probe->next = probes;
	while (!atomic_compare_exchange_weak(&probes, &probe->next, probe))
		;
}

bool sg_meter_ask(struct sg_card *card, enum sg_question question)
{
	bool answer = false;

	for (const struct sg_probe *probe = probes; probe; probe = probe->next)
		answer |= probe->ask(card, question);
	return answer;
}

/* A steady look is one of its period's fast ones. */
static uint64_t look_in_period(uint64_t period, uint64_t period_ns)
{
	uint64_t fast_per_period = period_ns / FAST_NS;
	uint64_t fast = period * fast_per_period + sg_mix(~period) % fast_per_period;

	return fast * FAST_NS + sg_mix(fast) % FAST_NS;
}

/*
 * Each period has one look, at a random moment, so that no rhythm of the job's can hide from them.
 * That has half the error of Poisson intervals. The moments are drawn from the clock alone, so all
 * of a job's processes look together, and the union of what they charge is not inflated.
 */
static uint64_t next_look_ns(uint64_t now_ns)
{
	uint64_t period_ns = now_ns < fast_until_ns ? FAST_NS : STEADY_NS;
	uint64_t look_ns = look_in_period(now_ns / period_ns, period_ns);

	return look_ns > now_ns ? look_ns : look_in_period(now_ns / period_ns + 1, period_ns);
}

/* For the neighbours, who may count on having what this process only waits for. */
static void note_waiting(struct sg_card_time *time, uint64_t pending_ns, uint64_t own_ns)
{
	if (!pending_ns && !own_ns)
		return;
	time->recent_pending_ns = time->recent_pending_ns * KEPT_PER_LOOK + (double)pending_ns;
	time->recent_own_ns = time->recent_own_ns * KEPT_PER_LOOK + (double)own_ns;
	time->waiting_ppm = SG_WHOLE - sg_part_ppm((uint64_t)time->recent_own_ns,
	                                           (uint64_t)time->recent_pending_ns);
}

/* Each of two looks speaks for the half of the time between them that is nearer to it. */
static bool charge(struct sg_card *card, uint64_t previous_ns, uint64_t look_ns)
{
	struct sg_card_time *time = &card->time;
	uint64_t middle_ns = previous_ns + (look_ns - previous_ns) / 2;
	uint64_t from_ns = time->was_busy ? previous_ns : middle_ns;
	uint64_t to_ns = time->is_busy ? look_ns : middle_ns;
	uint64_t event_ns = time->event_ns - time->seen_event_ns;
	bool has_events = time->has_events, is_shared = sg_time_shares_sample(card, look_ns);
	struct sg_sample sample = {
		.pending_ns = to_ns - from_ns,
		.is_busy = time->is_busy,
		.is_accounted = !time->has_unknown_work && !time->had_unknown_work,
		.may_wait = time->competitors_ppm || sg_stamping_has_waits(card)};
	uint64_t own_ns = sg_estimate_own_ns(&time->estimate, &sample);

	if (sample.pending_ns || own_ns)
		sg_busy_time_charge_sample(card, from_ns, to_ns, own_ns);

	/* Afterwards, or a burst of launches would make itself look like a competitor's slices. */
	note_waiting(time, has_events ? look_ns - previous_ns : sample.pending_ns,
	             own_ns + event_ns);
	if (!sample.pending_ns && !has_events && !event_ns)
		time->idle_ns += look_ns - previous_ns;
	time->seen_event_ns += event_ns;
	time->was_busy = time->is_busy;
	time->had_unknown_work = time->has_unknown_work;
	time->is_busy = time->has_unknown_work = false;
	return sg_stamping_look(card, &sample, own_ns, look_ns) || is_shared;
}

/* Moves `*previous_ns` to this look. Returns whether work is pending. */
static bool look(uint64_t planned_ns, uint64_t *previous_ns)
{
	uint64_t start_ns = sg_monotonic_ns();
	uint64_t look_ns = start_ns - planned_ns < ON_TIME_NS ? planned_ns : start_ns;
	bool is_pending = false;

	sg_stops_watch(start_ns);
	if (look_ns - *previous_ns > SG_SHORTEST_STOP_NS)
		*previous_ns = look_ns - FAST_NS;
	for (const struct sg_probe *probe = probes; probe; probe = probe->next)
		is_pending |= probe->look();
	for (struct sg_card *card = sg_recorder_cards(); card; card = card->next)
		if (charge(card, *previous_ns, look_ns))
			fast_until_ns = sg_max(fast_until_ns, look_ns + 2 * FAST_NS);
	*previous_ns = look_ns;
	return is_pending;
}

static void sleep_until(uint64_t deadline_ns, unsigned wakings_seen)
{
	while (wakings == wakings_seen && !is_stopping && sg_monotonic_ns() < deadline_ns)
		sg_thread_wait(&wakings, wakings_seen, deadline_ns);
}

static void watch_until_idle(void)
{
	/* As if the last look had been an ordinary interval ago, which keeps the first unbiased. */
	uint64_t previous_ns = sg_monotonic_ns() - FAST_NS, active_ns = previous_ns;

	for (bool is_last = false; !is_last;) {
		uint64_t planned_ns = next_look_ns(sg_monotonic_ns());

		sleep_until(planned_ns, wakings);
		is_last = is_stopping;
		if (look(planned_ns, &previous_ns))
			active_ns = previous_ns;
		sg_time_shares_end_paused_turns();
		is_last |= previous_ns - active_ns > IDLE_AFTER_NS && !sg_time_shares_any();
	}
}

/*
 * Returns whether to go on. A launch that passed the open gate may still be compiling its kernel,
 * so the thread keeps looking, ever more rarely, before it ends.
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

		if (look(0, &previous_ns))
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
		watch_until_idle();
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
	for (struct sg_card *card = sg_recorder_cards(); card; card = card->next)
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

	/* Until a time share has been looked at, nobody knows that a launch may go ahead. */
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
