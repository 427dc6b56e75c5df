/* What a report says, gathered in one pass over the records. */
#pragma once

#include "records/history_lines.h"
#include "records/period.h"
#include "records/sums.h"
#include "report/capacity.h"

#define SG_MOST_WASTEFUL_JOBS 25

enum sg_pool_sums {
	SG_POOL_DAYS,
	SG_POOL_GROUPS,
	SG_POOL_USERS,
	SG_POOL_MODELS,
	SG_POOL_SUMS_COUNT
};

struct sg_pool {
	struct sg_sums sums[SG_POOL_SUMS_COUNT];
	struct sg_capacity capacity;

	/* Card-seconds that smaller shares would have freed, and more if the jobs' memory allows.
	 */
	double freeable, maybe_freeable;

	struct sg_wasteful_job {
		double wasted;
		char *line;
	} wasteful[SG_MOST_WASTEFUL_JOBS]; /* the most wasteful first */
	size_t wasteful_count;
};

void sg_pool_begin(struct sg_pool *pool);
void sg_pool_add(struct sg_pool *pool, const struct sg_row *row);
void sg_pool_free(struct sg_pool *pool);

/* A day or a month of the charts. */
struct sg_bar {
	char name[SG_TIME_SIZE];
	double capacity; /* in card-seconds; NaN where no node was heard of */
	struct sg_sum *sum;
};

struct sg_bars {
	struct sg_bar *at;
	size_t count;
	bool are_months;
	double since, until, capacity; /* of the whole report, whose oldest bars may be left out */
};

/* For a pool that has a record. */
struct sg_bars sg_pool_bars(struct sg_pool *pool, const struct sg_period *period);
void sg_bars_free(struct sg_bars *bars);
