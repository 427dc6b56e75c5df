#include "report/pool.h"

#include <math.h>
#include <time.h>

#include "util/array.h"

#define DAY_SECONDS 86400.0
#define MOST_DAY_BARS 370
#define MOST_MONTH_BARS 120

void sg_pool_begin(struct sg_pool *pool)
{
	static const enum sg_sum_key keys[] = {SG_BY_DAY, SG_BY_GROUP, SG_BY_USER, SG_BY_MODEL};

	*pool = (struct sg_pool){0};
	for (size_t i = 0; i < SG_POOL_SUMS_COUNT; i++)
		pool->sums[i] = (struct sg_sums){.keys = {keys[i]}, .key_count = 1};
}

static void note_sharing(struct sg_pool *pool, const struct sg_analysis *analysis)
{
	double spare = analysis->share - sg_usual_share(sg_analysis_needed_part(analysis));

	/* Schedulers give several cards only whole. */
	if (analysis->touched == 1 && sg_analysis_may_shrink(analysis) && spare > 0)
		*(analysis->card_bytes > 0 ? &pool->freeable : &pool->maybe_freeable) +=
			spare * analysis->row->wall_seconds;
}

static void note_waste(struct sg_pool *pool, const struct sg_row *row)
{
	struct sg_wasteful_job *jobs = pool->wasteful;
	size_t place = pool->wasteful_count;
	double wasted = 0;

	SG_EACH_ROW_GPU(gpu, row)
		wasted += sg_or_zero(sg_row_seconds_wasted(row, gpu));
	while (place && jobs[place - 1].wasted < wasted)
		place--;
	if (place == SG_MOST_WASTEFUL_JOBS || wasted <= 0)
		return;
	if (pool->wasteful_count == SG_MOST_WASTEFUL_JOBS)
		free(jobs[--pool->wasteful_count].line);
	memmove(jobs + place + 1, jobs + place, (pool->wasteful_count++ - place) * sizeof *jobs);
	jobs[place] = (struct sg_wasteful_job){wasted, sg_text("%s", row->line)};
}

void sg_pool_add(struct sg_pool *pool, const struct sg_row *row)
{
	struct sg_analysis analysis = sg_analyse(row);

	for (size_t i = 0; i < SG_POOL_SUMS_COUNT; i++)
		sg_sums_add(&pool->sums[i], &analysis);
	sg_capacity_note(&pool->capacity, row);
	note_sharing(pool, &analysis);
	note_waste(pool, row);
}

void sg_pool_free(struct sg_pool *pool)
{
	for (size_t i = 0; i < SG_POOL_SUMS_COUNT; i++)
		sg_sums_free(&pool->sums[i]);
	for (size_t i = 0; i < pool->wasteful_count; i++)
		free(pool->wasteful[i].line);
	sg_capacity_free(&pool->capacity);
}

/* ---- The bars ---- */

static double least(double a, double b)
{
	return a < b ? a : b;
}

static double most(double a, double b)
{
	return a > b ? a : b;
}

/* The period that was asked for, within the months that have records; else the records' days. */
static void find_span(struct sg_bars *bars, const struct sg_capacity *capacity,
                      const struct sg_period *period)
{
	bars->since = period->since != 0 ? most(period->since, sg_month_at(capacity->first).start)
	                                 : sg_day_at(capacity->first).start;
	bars->until = period->has_until || period->since != 0 ? sg_month_at(capacity->last).end
	                                                      : sg_day_at(capacity->last).end;
	bars->until = least(bars->until, most((double)time(NULL), capacity->last));
	if (period->has_until)
		bars->until = least(bars->until, period->until);
	bars->are_months = bars->until - bars->since > MOST_DAY_BARS * DAY_SECONDS;
}

static int by_start_of_name(const void *day, const void *bar)
{
	const char *name = ((const struct sg_bar *)bar)->name;

	return strncmp(day, name, strlen(name));
}

struct sg_bars sg_pool_bars(struct sg_pool *pool, const struct sg_period *period)
{
	struct sg_bars bars = {0};

	find_span(&bars, &pool->capacity, period);
	sg_capacity_count(&pool->capacity);
	for (double at = bars.since, before = -INFINITY;
	     at > before && (at < bars.until || !bars.count);) {
		struct sg_day step = (bars.are_months ? sg_month_at : sg_day_at)(at);
		double cards = sg_capacity_cards_at(&pool->capacity, at);
		struct sg_bar bar = {
			.capacity = cards > 0 ? cards * most(least(step.end, bars.until) - at, 0)
		                              : NAN};

		SG_COPY(bar.name, step.text);
		bars.capacity += sg_or_zero(bar.capacity);
		SG_APPEND(&bars, bar);
		before = at;
		at = step.end;
	}
	if (bars.are_months && bars.count > MOST_MONTH_BARS) {
		memmove(bars.at, bars.at + bars.count - MOST_MONTH_BARS,
		        MOST_MONTH_BARS * sizeof *bars.at);
		bars.count = MOST_MONTH_BARS;
	}
	if (!bars.count)
		return bars;
	SG_EACH(bar, &bars) {
		bar->sum = sg_or_die(calloc(1, sizeof *bar->sum));
		bar->sum->figures[SG_RATIO] = NAN;
	}
	SG_EACH_SUM(day, &pool->sums[SG_POOL_DAYS]) {
		const struct sg_bar *bar =
			bsearch(day->names[0], bars.at, bars.count, sizeof *bar, by_start_of_name);

		if (bar)
			sg_sum_merge(bar->sum, day);
	}
	return bars;
}

void sg_bars_free(struct sg_bars *bars)
{
	SG_EACH(bar, bars)
		free(bar->sum);
	free(bars->at);
}
