#include "job/memory/quota.h"

#include <inttypes.h>

#include "core/base/system.h"
#include "core/base/text.h"
#include "job/calls.h"
#include "job/job.h"
#include "job/memory/lender.h"
#include "job/memory/preallocation.h"
#include "job/memory/process_memory.h"
#include "job/message.h"

#define TRIES 4
#define TRIES_AGAINST_RACERS 32
#define LONGEST_JITTER_NS (200 * SG_US)
#define FULL_CARD_POLL_NS (50 * SG_MS)
#define REAP_FOR_REPORT_NS (100 * SG_MS)

SG_THREAD_LOCAL unsigned sg_quota_open_calls;
SG_THREAD_LOCAL struct sg_room_request sg_quota_room_request;

/* ---- Refusing ---- */

/* Many programs answer a refusal by emptying their cache, so it need not be a failure. */
static void explain_cap(const struct sg_charge *charge, struct sg_process_memory *memory)
{
	const struct sg_job_counter *job = memory->jobs;
	char text[SG_MESSAGE_SIZE];

	sg_process_memory_room(memory, &job);
	SG_FORMAT(text,
	          "a request for %" PRIu64 " MiB did not fit: %s is capped at %" PRIu64
	          " MiB on %s and holds %" PRIu64
	          " MiB; the program may free some and go on, or else needs a larger share",
	          sg_pages_mib(sg_pages(charge->bytes)),
	          job + 1 == memory->end ? sg_job_title() : "the job around this one",
	          job->cap_pages * SG_PAGE_BYTES / SG_MIB, sg_card_title(charge->card).text,
	          sg_pages_mib(sg_job_counter_sum(job)));
	sg_recorder_say(text);
}

bool sg_quota_reserve_or_refuse(struct sg_charge *charge)
{
	struct sg_process_memory *memory = sg_process_memory(charge->card);
	uint64_t pages = sg_pages(charge->bytes);

	sg_recorder_reap();
	for (int tried = 0, misses = 0; misses < TRIES && tried < TRIES_AGAINST_RACERS; tried++) {
		if (pages > sg_process_memory_room(memory, NULL))
			misses++;
		else if (sg_quota_try(charge, memory, pages))
			return true;
		if (!sg_job_enforces() || pages > memory->cap_pages)
			break;
		if (!tried && charge->allocator->reclaim)
			charge->allocator->reclaim(charge->card);
		else /* the cap may be filled by a request that is about to be refused too */
			sg_thread_sleep(sg_random() % LONGEST_JITTER_NS);
	}
	sg_recorder_count_refusal(charge->card, SG_AT_CAP, pages, 0);
	if (sg_message_is_new("over the cap"))
		explain_cap(charge, memory);
	return !sg_job_enforces();
}

static void explain_full_card(const struct sg_charge *charge, const char *outcome)
{
	char text[SG_MESSAGE_SIZE];

	if (!sg_message_is_new(outcome))
		return;
	SG_FORMAT(text, "%s has no room for %" PRIu64 " MiB more, although %s is under its cap; %s",
	          sg_card_title(charge->card).text, sg_pages_mib(sg_pages(charge->bytes)),
	          sg_job_title(), outcome);
	sg_recorder_say(text);
}

static bool waits(struct sg_charge *charge)
{
	const struct sg_policy *policy = &sg_job()->policy;
	bool is_entitled = charge->is_reserved && sg_job_enforces();
	uint64_t now_ns = sg_monotonic_ns(), pages = sg_pages(charge->bytes);

	if (charge->is_over_cap)
		return false;
	sg_quota_room_request.card = charge->card;
	sg_quota_room_request.bytes = sg_max(sg_quota_room_request.bytes, charge->bytes);
	if (charge->card && sg_room_waits(&sg_quota_room_request))
		return true;
	if (is_entitled && policy->when_full == SG_WHEN_FULL_WAIT && !charge->patience_end_ns) {
		charge->patience_end_ns =
			(sg_quota_room_request.since_ns ?: now_ns) + sg_room_patience_ns();
		explain_full_card(charge, "waiting for other jobs to free some (when_full = wait)");
	}
	if (now_ns < charge->patience_end_ns) {
		SG_OUTSIDE_CALL;

		sg_thread_sleep(FULL_CARD_POLL_NS);
		return true;
	}
	if (charge->card)
		sg_recorder_count_refusal(charge->card, SG_CARD_FULL, pages,
		                          charge->is_reserved ? pages : 0);
	if (is_entitled)
		explain_full_card(charge, "other jobs hold the rest, so try again later");
	return false;
}

bool sg_quota_waits(struct sg_charge *charge)
{
	uint64_t start_ns = sg_monotonic_ns();

	if (!waits(charge))
		return false;

	uint64_t now_ns = sg_monotonic_ns();

	sg_recorder_check(now_ns);
	if (!charge->card)
		return true;
	SG_EACH_ENTRY(depth, charge->card)
		sg_recorder_activity(charge->card, depth)->profile.memory_wait_ns +=
			now_ns - start_ns;
	return true;
}

void sg_quota_stop_waiting(void)
{
	sg_room_end(&sg_quota_room_request);
}

/* ---- Settling ---- */

void sg_quota_count(const struct sg_charge *charge)
{
	struct sg_process_memory *memory = sg_process_memory(charge->card);

	if (!charge->is_reserved &&
	    !(sg_process_memory_add(memory, sg_pages(charge->bytes)) & SG_OVER_PEAK))
		return;
	sg_process_memory_note_peak(memory);
	if (charge->bytes >= SG_SMALLEST_POOL_BYTES)
		sg_preallocation_note(charge->card, charge->bytes);
}

void sg_quota_settle(struct sg_card *card, uint64_t *charged_bytes, uint64_t true_bytes)
{
	uint64_t before = sg_pages(*charged_bytes), after = sg_pages(true_bytes);

	if (after > before)
		sg_quota_commit(&(struct sg_charge){.card = card,
		                                    .bytes = (after - before) * SG_PAGE_BYTES});
	else if (after < before)
		sg_process_memory_subtract(sg_process_memory(card), before - after);
	*charged_bytes = true_bytes;
}

void sg_quota_adopt(const struct sg_charge *charge, uint64_t *charged_bytes, uint64_t true_bytes)
{
	if (charge->is_reserved)
		*charged_bytes += charge->bytes;
	sg_quota_settle(charge->card, charged_bytes, true_bytes);
	if (charge->may_peak)
		sg_process_memory_note_peak(sg_process_memory(charge->card));
}

uint64_t sg_quota_context_bytes(uint64_t estimate)
{
	return sg_amount_or(sg_job()->policy.context_bytes, estimate);
}

void sg_quota_commit_context(const struct sg_charge *charge)
{
	if (atomic_exchange(&sg_process_memory(charge->card)->has_context, true))
		sg_quota_cancel(charge);
	else
		sg_quota_commit(charge);
	sg_lender_start();
}

bool sg_quota_open_context(struct sg_charge charge)
{
	if (sg_process_memory_has_context(charge.card))
		return true;
	if (!sg_quota_reserve(&charge))
		return false;
	sg_quota_commit_context(&charge);
	return true;
}

/* ---- Questions ---- */

void sg_quota_learn_size(struct sg_card *card, uint64_t bytes)
{
	if (bytes && (!card->size_bytes || bytes < card->size_bytes))
		card->size_bytes = bytes;
}

bool sg_quota_fits(struct sg_card *card, uint64_t bytes)
{
	struct sg_process_memory *memory = sg_process_memory(card);

	if (memory->cap_pages == SG_NO_CAP || !sg_job_enforces())
		return true;
	SG_EACH_JOB_COUNTER(job, memory)
		if (sg_job_counter_sum(job) + sg_pages(bytes) > job->cap_pages)
			return false;
	return true;
}

/* Programs ask for the free memory in loops. */
static void reap_now_and_then(void)
{
	static _Atomic uint64_t next_ns;
	uint64_t now_ns = sg_monotonic_ns();

	if (now_ns >= next_ns) {
		next_ns = now_ns + REAP_FOR_REPORT_NS;
		sg_recorder_reap();
	}
}

bool sg_quota_report(struct sg_card *card, uint64_t *total_bytes, uint64_t *free_bytes)
{
	if (!card || !sg_job_enforces())
		return false;

	struct sg_process_memory *memory = sg_process_memory(card);

	if (memory->cap_pages == SG_NO_CAP)
		return false;
	if (total_bytes)
		*total_bytes = sg_min(sg_min(*total_bytes, card->size_bytes ?: UINT64_MAX),
		                      memory->cap_pages * SG_PAGE_BYTES);
	if (free_bytes) {
		reap_now_and_then();
		*free_bytes =
			sg_min(*free_bytes, sg_process_memory_room(memory, NULL) * SG_PAGE_BYTES);
	}
	return true;
}

uint64_t sg_quota_used_bytes(struct sg_card *card)
{
	struct sg_process_memory *memory = sg_process_memory(card);

	return memory->end == memory->jobs ? 0
	                                   : sg_job_counter_sum(memory->end - 1) * SG_PAGE_BYTES;
}
