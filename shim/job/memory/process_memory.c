#include "job/memory/process_memory.h"

#include <stdlib.h>

#include "core/base/system.h"
#include "hook/thread.h"
#include "job/job.h"

/* Looking for dead processes costs system calls, so it is done once for each 1/128 of growth. */
#define TRUSTED_GROWTH 128

static void forget_in_child(void)
{
	for (struct sg_card *card = sg_account_cards(); card; card = card->next) {
		card->holding = NULL;
		card->has_context = false;
	}
}

static struct sg_mutex lock = SG_MUTEX(forget_in_child);

static uint64_t cap_on(const struct sg_card *card, struct sg_tally *tally,
                       const struct sg_limits *limits)
{
	uint64_t unknown = 0;

	atomic_compare_exchange_strong(&tally->card_bytes, &unknown, card->size_bytes);
	return card->is_in_slot ? sg_limits_cap_bytes(limits, tally->card_bytes) : 0;
}

static void add_level(struct sg_holding *holding, struct sg_level level, uint64_t cap_bytes)
{
	level.cap_pages = cap_bytes ? cap_bytes / SG_PAGE_BYTES : SG_NO_CAP;
	if (level.cap_pages < holding->cap_pages)
		holding->cap_pages = level.cap_pages;
	*holding->end++ = level;
}

/* Returns whether the process has a record there. */
static bool add_shared_level(struct sg_holding *holding, struct sg_card *card, int depth,
                             bool is_own)
{
	const struct sg_membership *member = sg_account_membership(depth);
	struct sg_ledger_gpu *entry = sg_account_entry(card, depth);

	if (!entry || member->place.record == SG_UNKNOWN)
		return false;

	struct sg_limits limits = member->identity.limits;
	struct sg_tally *tally = &entry->memory;

	if (member->place.is_shared)
		sg_account_degrade(
			"the job has over %d GPU processes at once; the memory that a further one holds at "
			"its end stays charged until all of those have ended",
			SG_MAX_RECORDS);
	if (is_own)
		sg_limits_narrow(&limits, &card->gpu.part);
	tally->cap_bytes = cap_on(card, tally, &limits);
	if (is_own)
		sg_limits_narrow(&limits, &sg_job()->slot.limits);
	add_level(holding,
	          (struct sg_level){.tally = tally,
	                            .own = &tally->pages[member->place.record],
	                            .record_count = &member->ledger->record_count},
	          cap_on(card, tally, &limits));
	return true;
}

/* Where there is no ledger at all, that has been said, and only a cap needs a word more. */
static void add_private_level(struct sg_holding *holding, struct sg_card *card, bool has_ledger)
{
	static _Atomic uint32_t one = 1;
	struct sg_tally *tally = calloc(1, sizeof *tally);

	if (!tally)
		return;

	struct sg_limits limits = sg_slot_limits_on(&sg_job()->slot, &card->gpu);
	uint64_t cap_bytes = cap_on(card, tally, &limits);

	add_level(holding,
	          (struct sg_level){.tally = tally, .own = tally->pages, .record_count = &one},
	          cap_bytes);
	if (cap_bytes || has_ledger)
		sg_account_degrade("this process has no place in the job's ledger, so %s; a job "
		                   "needs a state directory that it can write and lock",
		                   cap_bytes ? "the memory cap holds for it alone"
		                             : "its memory is not recorded");
}

static struct sg_holding *open_holding(struct sg_card *card)
{
	static struct sg_holding empty = {.cap_pages = SG_NO_CAP, .end = empty.levels};
	const struct sg_marker *job = sg_job();
	int innermost = job->ledger_count - 1;

	sg_account_open();

	SG_LOCKED(&lock);
	struct sg_holding *holding = card->holding;

	if (holding || !(holding = calloc(1, sizeof *holding)))
		return holding ? holding : &empty;
	holding->cap_pages = SG_NO_CAP;
	holding->end = holding->levels;
	for (int depth = 0; depth < innermost; depth++)
		add_shared_level(holding, card, depth, false);
	if (innermost < 0 || !add_shared_level(holding, card, innermost, true))
		add_private_level(holding, card,
		                  innermost >= 0 && sg_account_entry(card, innermost));
	card->holding = holding;
	return holding;
}

struct sg_holding *sg_holding_renew(struct sg_card *card)
{
	unsigned tick = sg_machine_tick();

	sg_account_check(sg_monotonic_ns());

	struct sg_holding *holding = card->holding;

	if (!holding)
		holding = open_holding(card);
	holding->checked_tick = tick;
	return holding;
}

uint64_t sg_holding_room(struct sg_holding *holding, const struct sg_level **tightest)
{
	uint64_t least = SG_NO_CAP;

	SG_EACH_LEVEL(level, holding) {
		uint64_t sum = sg_level_sum(level);
		uint64_t room = sum < level->cap_pages ? level->cap_pages - sum : 0;

		if (room > least)
			continue;
		least = room;
		if (tightest)
			*tightest = level;
	}
	return least;
}

void sg_holding_note_peak(struct sg_holding *holding)
{
	SG_EACH_LEVEL(level, holding) {
		uint64_t sum = sg_level_sum(level), peak = level->tally->peak_pages;

		if (sum > peak && sum > level->trusted_pages && sum > *level->own) {
			sg_account_reap();
			sum = sg_level_sum(level);
			level->trusted_pages = sum + sum / TRUSTED_GROWTH;
		}
		if (sum > peak)
			SG_RAISE(&level->tally->peak_pages, sum);
		atomic_store_explicit(&level->seen_pages, *level->own, memory_order_relaxed);
	}
}
