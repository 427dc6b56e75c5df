/* This process's record of what it holds on one card, in its job's tally and those around it. */
#ifndef SG_JOB_MEMORY_PROCESS_MEMORY_H
#define SG_JOB_MEMORY_PROCESS_MEMORY_H

#include "hook/machine.h"
#include "job/recorder.h"

#define SG_NO_CAP UINT64_MAX

struct sg_level {
	struct sg_tally *tally;
	_Atomic uint32_t *own, *record_count;
	uint64_t cap_pages;
	_Atomic uint64_t trusted_pages; /* a larger sum may include the dead */
	_Atomic uint32_t
		seen_pages; /* `*own` at the last peak or look, should the ledger be lost */
};

struct sg_holding {
	uint64_t cap_pages;       /* the smallest of the levels' */
	atomic_uint checked_tick; /* when the ledgers were last seen whole */
	struct sg_level *end, levels[SG_MAX_NESTING + 1]; /* the outermost job's first */
};

#define SG_EACH_LEVEL(level, holding) \
	for (struct sg_level * (level) = (holding)->levels; (level) < (holding)->end; (level)++)

struct sg_holding *sg_holding_renew(struct sg_card *card);

/*
 * If memory runs out it has no level, so that nothing is counted. A store to a ledger that was cut
 * short would raise SIGBUS, so the ledgers are checked first, unless that was done a moment ago.
 */
static inline struct sg_holding *sg_holding(struct sg_card *card)
{
	struct sg_holding *holding = card->holding;

	return holding && holding->checked_tick == sg_machine_tick() ? holding
	                                                             : sg_holding_renew(card);
}

static inline uint64_t sg_level_sum(const struct sg_level *level)
{
	return sg_tally_sum(level->tally, *level->record_count);
}

enum { SG_OVER_CAP = 1, SG_OVER_PEAK = 2 };

/* Adds first and sums afterwards, so that of two racers at least one sees the other. */
static inline unsigned sg_holding_add(struct sg_holding *holding, uint64_t pages)
{
	unsigned result = 0;

	SG_EACH_LEVEL(level, holding) {
		*level->own += (uint32_t)pages;

		uint64_t sum = sg_level_sum(level);

		if (sum > level->cap_pages)
			result |= SG_OVER_CAP;
		if (sum > level->tally->peak_pages)
			result |= SG_OVER_PEAK;
	}
	return result;
}

static inline void sg_holding_subtract(struct sg_holding *holding, uint64_t pages)
{
	SG_EACH_LEVEL(level, holding)
		*level->own -= (uint32_t)pages;
}

/* The pages that are left under the tightest cap. `*tightest`, unless NULL, is set to its level. */
uint64_t sg_holding_room(struct sg_holding *holding, const struct sg_level **tightest);

/* Raises the peaks to what is held now. */
void sg_holding_note_peak(struct sg_holding *holding);

#endif
