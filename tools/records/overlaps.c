#include "records/overlaps.h"

#include <math.h>
#include <stdlib.h>

#include "util/array.h"

/* The records of one run, as far as they have been counted. */
struct run_cover {
	struct sg_line **lines;
	double whole_seconds, offered_seconds;
	double counted_seconds, counted_until;
	bool has_beginning;
};

static int order_of(double a, double b)
{
	return (a > b) - (a < b);
}

/* Within a run: whole records, then parts by their place, then parts with none. Longest first. */
static int by_run_and_place(const void *a, const void *b)
{
	const struct sg_line *left = *(struct sg_line *const *)a,
			     *right = *(struct sg_line *const *)b;

	if (left->key != right->key)
		return left->key < right->key ? -1 : 1;
	return order_of(left->part > 0, right->part > 0)
	               ?: order_of(isnan(left->offset) != 0, isnan(right->offset) != 0)
	               ?: order_of(left->offset, right->offset)
	               ?: order_of(right->seconds, left->seconds) ?: (left > right) - (left < right);
}

static bool are_same(double a, double b)
{
	return fabs(a - b) < SG_SAME_SECONDS;
}

static void count_placed(struct run_cover *run, struct sg_line *line)
{
	double end = line->offset + line->seconds;

	line->is_repeat = line != run->lines[0] && end < run->counted_until + SG_SAME_SECONDS;
	if (line->is_repeat)
		return;
	line->counts_from = run->counted_until > line->offset + SG_SAME_SECONDS ? run->counted_until
	                                                                        : line->offset;
	run->has_beginning |= line->offset == 0;
	run->counted_seconds += end - line->counts_from;
	run->counted_until = end;
}

/*
 * The first release did not write where a part lies. Two of one length are then the same part,
 * unless the run adds up only with both, as it does over two months of 31 days.
 */
static void count_unplaced(struct run_cover *run, size_t position)
{
	struct sg_line *line = run->lines[position];

	line->is_repeat =
		run->counted_seconds + line->seconds > run->whole_seconds + SG_SAME_SECONDS;
	for (size_t i = 0; i < position && !are_same(run->offered_seconds, run->whole_seconds); i++)
		line->is_repeat |= are_same(run->lines[i]->seconds, line->seconds);
	line->counts_from = line->offset = run->has_beginning ? run->counted_seconds : 0;
	if (line->is_repeat)
		return;
	run->has_beginning = true;
	run->counted_seconds += line->seconds;
}

static void mark_run(struct sg_line **lines, size_t count)
{
	struct run_cover run = {.lines = lines};

	for (size_t i = 0; i < count; i++) {
		double whole = lines[i]->seconds / (lines[i]->part > 0 ? lines[i]->part : 1);

		run.whole_seconds = whole > run.whole_seconds ? whole : run.whole_seconds;
		run.offered_seconds += lines[i]->seconds;
	}
	for (size_t i = 0; i < count; i++) {
		if (isnan(lines[i]->offset))
			count_unplaced(&run, i);
		else
			count_placed(&run, lines[i]);
	}
}

void sg_overlaps_mark(struct sg_lines *lines)
{
	size_t count = lines->count;
	SG_AUTO_FREE struct sg_line **sorted =
		sg_or_die(calloc(count + 1, sizeof(struct sg_line *)));

	for (size_t i = 0; i < count; i++)
		sorted[i] = &lines->at[i];
	qsort(sorted, count, sizeof(struct sg_line *), by_run_and_place);
	for (size_t first = 0, end = 0; first < count; first = end) {
		while (end < count && sorted[end]->key == sorted[first]->key)
			end++;
		mark_run(sorted + first, end - first);
	}
}
