#include "job/memory/process_memory.h"

#include <stdlib.h>

#include "core/base/system.h"
#include "hook/thread.h"
#include "job/job.h"
#include "job/limits.h"
#include "job/memory/lender.h"
#include "job/memory/room.h"

/* Looking for dead processes costs system calls, so it is done once for each 1/128 of growth. */
#define TRUSTED_GROWTH 128

static void forget_in_child(void)
{
	SG_EACH_CARD(card) {
		card->memory = NULL;
		for (int depth = 0; depth < SG_MAX_NESTING; depth++)
			card->own_pages[depth] = NULL;
	}
}

static struct sg_mutex lock = SG_MUTEX(forget_in_child);

static uint64_t cap_on(const struct sg_card *card, struct sg_memory_counters *counters,
                       const struct sg_limits *limits)
{
	uint64_t unknown = 0;

	atomic_compare_exchange_strong(&counters->card_bytes, &unknown, card->size_bytes);
	return card->is_in_slot ? sg_limits_cap_bytes(limits, counters->card_bytes) : 0;
}

static uint64_t current_cap_bytes(const struct sg_card *card, const struct sg_job_counter *job)
{
	if (job->depth == SG_UNKNOWN || !card->is_in_slot)
		return job->given_cap_bytes;

	const struct sg_limits *given = &sg_recorder_membership(job->depth)->identity.limits;
	struct sg_limits now = sg_job_limits(job->depth);

	return sg_limits_changed_cap(given, &now, job->given_cap_bytes, job->counters->card_bytes);
}

/* Call it with the lock held. */
static void set_caps(const struct sg_card *card, struct sg_process_memory *memory)
{
	uint64_t least_pages = SG_NO_CAP;

	memory->changes = sg_job_limits_changes();
	SG_EACH_JOB_COUNTER(job, memory) {
		uint64_t cap_bytes = current_cap_bytes(card, job);

		job->cap_pages = cap_bytes ? cap_bytes / SG_PAGE_BYTES : SG_NO_CAP;
		least_pages = sg_min(least_pages, job->cap_pages);
	}
	memory->cap_pages = least_pages;
}

/* An outer job's limits are those of its largest share, and it may have less of this card. */
static void narrow_to_entry(struct sg_limits *limits, const struct sg_ledger_gpu *entry)
{
	if (limits->memory_bytes)
		sg_limits_narrow(limits,
		                 &(struct sg_limits){.memory_bytes = entry->memory.cap_bytes});
	else if (limits->memory_ppm)
		sg_limits_narrow(limits, &(struct sg_limits){.memory_ppm = entry->share_ppm});
}

/* Returns whether the process has a record there. */
static bool add_shared_job(struct sg_process_memory *memory, struct sg_card *card, int depth,
                           bool is_own)
{
	const struct sg_membership *member = sg_recorder_membership(depth);
	struct sg_ledger_gpu *entry = sg_recorder_entry(card, depth);

	if (!entry || member->place.record == SG_UNKNOWN)
		return false;

	struct sg_limits limits = member->identity.limits;
	struct sg_memory_counters *counters = &entry->memory;

	if (member->place.is_shared)
		sg_recorder_degrade(
			"the job has over %d GPU processes at once; the memory that a further one holds at "
			"its end stays charged until all of those have ended",
			SG_MAX_RECORDS);
	if (is_own)
		sg_limits_narrow(&limits, &card->gpu.part);
	else
		narrow_to_entry(&limits, entry);
	counters->cap_bytes = cap_on(card, counters, &limits);
	if (is_own)
		sg_limits_narrow(&limits, &sg_job()->slot.limits);
	*memory->end++ =
		(struct sg_job_counter){.counters = counters,
	                                .own.counter = &counters->pages[member->place.record],
	                                .record_count = &member->ledger->record_count,
	                                .depth = depth,
	                                .given_cap_bytes = cap_on(card, counters, &limits)};
	card->own_pages[depth] = &memory->end[-1].own;
	return true;
}

/* If the job has no ledger at all, the recorder has said so, and only a cap needs a message. */
static void add_private_job(struct sg_process_memory *memory, struct sg_card *card, bool has_ledger)
{
	static _Atomic uint32_t one = 1;
	struct sg_memory_counters *counters = calloc(1, sizeof *counters);

	if (!counters)
		return;

	struct sg_limits limits = sg_slot_limits_on(&sg_job()->slot, &card->gpu);
	uint64_t cap_bytes = cap_on(card, counters, &limits);

	*memory->end++ = (struct sg_job_counter){.counters = counters,
	                                         .own.counter = counters->pages,
	                                         .record_count = &one,
	                                         .depth = SG_UNKNOWN,
	                                         .given_cap_bytes = cap_bytes};
	if (cap_bytes || has_ledger)
		sg_recorder_degrade("this process has no place in the job's ledger, so %s; a job "
		                    "needs a state directory that it can write and lock",
		                    cap_bytes ? "the memory cap holds for it alone"
		                              : "its memory is not recorded");
}

static struct sg_process_memory *open_memory(struct sg_card *card)
{
	static struct sg_process_memory empty = {.cap_pages = SG_NO_CAP, .end = empty.jobs};
	const struct sg_marker *job = sg_job();
	int innermost = job->ledger_count - 1;

	sg_recorder_open();

	SG_LOCKED(&lock);
	struct sg_process_memory *memory = card->memory;

	if (memory || !(memory = calloc(1, sizeof *memory)))
		return memory ? memory : &empty;
	memory->end = memory->jobs;
	for (int depth = 0; depth < innermost; depth++)
		add_shared_job(memory, card, depth, false);
	if (innermost < 0 || !add_shared_job(memory, card, innermost, true))
		add_private_job(memory, card, innermost >= 0 && sg_recorder_entry(card, innermost));
	set_caps(card, memory);
	card->memory = memory;
	return memory;
}

static void follow_changes(const struct sg_card *card, struct sg_process_memory *memory)
{
	sg_mutex_lock(&lock);
	set_caps(card, memory);
	sg_mutex_unlock(&lock);
	sg_lender_start();
}

struct sg_process_memory *sg_process_memory_renew(struct sg_card *card)
{
	unsigned tick = sg_machine_tick();

	sg_recorder_check(sg_monotonic_ns());

	struct sg_process_memory *memory = card->memory;

	if (!memory)
		memory = open_memory(card);
	else if (memory->changes != sg_job_limits_changes())
		follow_changes(card, memory);
	sg_room_look(card);
	memory->checked_tick = tick;
	return memory;
}

uint64_t sg_process_memory_room(struct sg_process_memory *memory,
                                const struct sg_job_counter **tightest)
{
	uint64_t least = SG_NO_CAP;

	SG_EACH_JOB_COUNTER(job, memory) {
		uint64_t sum = sg_job_counter_sum(job);
		uint64_t room = sum < job->cap_pages ? job->cap_pages - sum : 0;

		if (room > least)
			continue;
		least = room;
		if (tightest)
			*tightest = job;
	}
	return least;
}

void sg_process_memory_note_peak(struct sg_process_memory *memory)
{
	SG_EACH_JOB_COUNTER(job, memory) {
		uint64_t sum = sg_job_counter_sum(job), peak = job->counters->peak_pages;

		if (sum > peak && sum > job->trusted_pages && sum > *job->own.counter) {
			sg_recorder_reap();
			sum = sg_job_counter_sum(job);
			job->trusted_pages = sum + sum / TRUSTED_GROWTH;
		}
		if (sum > peak)
			SG_RAISE(&job->counters->peak_pages, sum);
		atomic_store_explicit(&job->own.saved, *job->own.counter, memory_order_relaxed);
	}
}
