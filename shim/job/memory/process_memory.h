/* The memory that this process holds on one card, as its job and the jobs around that count it. */
#pragma once

#include "hook/machine.h"
#include "job/recorder.h"

#define SG_NO_CAP UINT64_MAX

/* One job's count of memory on the card, and its cap. */
struct sg_job_counter {
	struct sg_memory_counters *counters;
	_Atomic uint32_t *record_count;
	struct sg_own_pages own;
	_Atomic uint64_t cap_pages;
	int depth;                      /* of its ledger, or SG_UNKNOWN */
	uint64_t given_cap_bytes;       /* before any `slotgpu set`; 0 for none */
	_Atomic uint64_t trusted_pages; /* a larger sum may include processes that are gone */
};

struct sg_process_memory {
	_Atomic uint64_t cap_pages; /* the smallest of the jobs' */
	atomic_uint changes;        /* of the limits, when the caps were worked out */
	atomic_uint checked_tick;   /* when the ledgers were last seen whole */
	atomic_bool has_context;    /* see sg_quota_open_context */
	struct sg_job_counter *end, jobs[SG_MAX_NESTING + 1]; /* the outermost job's first */
};

#define SG_EACH_JOB_COUNTER(job, memory) \
	for (struct sg_job_counter * (job) = (memory)->jobs; (job) < (memory)->end; (job)++)

struct sg_process_memory *sg_process_memory_renew(struct sg_card *card);

/*
 * If memory runs out it has no counter, so nothing is counted. A store to a ledger that was cut
 * short would raise SIGBUS, so the ledgers are checked first, unless that was done a moment ago.
 */
static inline struct sg_process_memory *sg_process_memory(struct sg_card *card)
{
	struct sg_process_memory *memory = card->memory;

	return memory && memory->checked_tick == sg_machine_tick() ? memory
	                                                           : sg_process_memory_renew(card);
}

static inline bool sg_process_memory_has_context(const struct sg_card *card)
{
	const struct sg_process_memory *memory = card->memory;

	return memory && memory->has_context;
}

static inline uint64_t sg_job_counter_sum(const struct sg_job_counter *job)
{
	return sg_memory_counters_sum(job->counters, *job->record_count);
}

enum { SG_OVER_CAP = 1, SG_OVER_PEAK = 2 };

/* Adds first and sums afterwards, so that of two racers at least one sees the other. */
static inline unsigned sg_process_memory_add(struct sg_process_memory *memory, uint64_t pages)
{
	unsigned result = 0;

	SG_EACH_JOB_COUNTER(job, memory) {
		*job->own.counter += (uint32_t)pages;

		uint64_t sum = sg_job_counter_sum(job);

		if (sum > job->cap_pages)
			result |= SG_OVER_CAP;
		if (sum > job->counters->peak_pages)
			result |= SG_OVER_PEAK;
	}
	return result;
}

static inline void sg_process_memory_subtract(struct sg_process_memory *memory, uint64_t pages)
{
	SG_EACH_JOB_COUNTER(job, memory)
		*job->own.counter -= (uint32_t)pages;
}

/* The pages that are left under the tightest cap. `*tightest`, unless NULL, is set to that job. */
uint64_t sg_process_memory_room(struct sg_process_memory *memory,
                                const struct sg_job_counter **tightest);

/* Raises the peaks to what is held now. */
void sg_process_memory_note_peak(struct sg_process_memory *memory);
