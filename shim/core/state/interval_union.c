#include "core/state/interval_union.h"

#define CELLS_PER_WORD 32

/* A tag may be this far ahead of our caller's clock, which another process may have read later. */
#define CLOCK_SLACK_WORDS (64 * SG_INTERVAL_WORDS)

/* The first cell whose middle is not before that time. */
static uint64_t cell_at(uint64_t ns)
{
	return (ns + SG_INTERVAL_CELL_NS / 2 - 1) / SG_INTERVAL_CELL_NS;
}

/* Marks cells in the word with that number since time 0, and returns how many were new. */
static int claim(struct sg_interval_union *intervals, uint64_t word, uint32_t cells,
                 uint64_t newest_word)
{
	_Atomic uint64_t *slot = &intervals->ring[word % SG_INTERVAL_WORDS];
	uint64_t seen = atomic_load(slot);
	uint32_t counted;

	do {
		uint32_t ahead = (uint32_t)(seen >> 32) - (uint32_t)word; /* tags wrap around */

		/* The ring has moved past these cells, which may have been counted. */
		if (ahead && ahead <= newest_word - word && (uint32_t)seen)
			return 0;
		counted = ahead ? 0 : (uint32_t)seen;
	} while (!atomic_compare_exchange_weak(slot, &seen, word << 32 | counted | cells));
	return __builtin_popcount(cells & ~counted);
}

uint64_t sg_interval_union_add(struct sg_interval_union *intervals, uint64_t from_ns,
                               uint64_t to_ns, uint64_t now_ns)
{
	uint64_t end = cell_at(to_ns < now_ns ? to_ns : now_ns), added = 0;
	uint64_t newest_word = cell_at(now_ns) / CELLS_PER_WORD + (uint64_t)CLOCK_SLACK_WORDS;

	for (uint64_t cell = cell_at(from_ns); cell < end;) {
		uint64_t first = cell % CELLS_PER_WORD, count = CELLS_PER_WORD - first;

		if (count > end - cell)
			count = end - cell;
		added += (uint64_t)claim(intervals, cell / CELLS_PER_WORD,
		                         (uint32_t)(((UINT64_C(1) << count) - 1) << first),
		                         newest_word);
		cell += count;
	}
	if (added)
		atomic_fetch_add(&intervals->total_ns, added * SG_INTERVAL_CELL_NS);
	return added * SG_INTERVAL_CELL_NS;
}
