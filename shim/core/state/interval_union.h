/*
 * Counts the union of time intervals that several processes report, in any order, with no lock.
 *
 * Time is cut into cells of 65.5 us, and a ring remembers which cells of the last second were
 * counted. A cell belongs to an interval if its middle does, so short intervals are right on
 * average. A single "counted until" time would lose whatever is reported out of order.
 */
#pragma once

#include <stdatomic.h>
#include <stdint.h>

#define SG_INTERVAL_CELL_NS (UINT64_C(1) << 16)
#define SG_INTERVAL_WORDS 512

/* All zeros is an empty union. */
struct sg_interval_union {
	_Atomic uint64_t total_ns;

	/* A word's low half has a bit for each of 32 cells. Its high half says which 32. */
	_Atomic uint64_t ring[SG_INTERVAL_WORDS];
};

/*
 * Adds the part of [from, to) that nobody has added, and returns it. Times are monotonic, and `now`
 * is not before any that was ever reported. Time that later reports have pushed out of the ring is
 * not added.
 */
uint64_t sg_interval_union_add(struct sg_interval_union *intervals, uint64_t from_ns,
                               uint64_t to_ns, uint64_t now_ns);
