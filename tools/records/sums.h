/* Adds up records for each user, day and so on. `usage --by` and `report` both show these sums. */
#pragma once

#include "core/base/hash.h"
#include "records/analysis.h"

enum sg_sum_key {
	SG_BY_USER,
	SG_BY_GROUP,
	SG_BY_SLOT,
	SG_BY_GPU,
	SG_BY_HOST,
	SG_BY_UID,
	SG_BY_DAY,
	SG_BY_MONTH,
	SG_BY_MODEL,
	SG_BY_CLAIMED_USER,
};

/* In that order; NULL-terminated. */
extern const char *const sg_sum_keys[];

#define SG_MOST_SUM_KEYS 2

/* Times are in seconds, and memory in bytes. */
enum sg_figure {
	SG_JOBS,
	SG_USED_TIME,
	SG_HELD_TIME,
	SG_RATIO, /* NaN where nothing was measured */
	SG_UNTOUCHED,
	SG_UNTOUCHED_HELD,
	SG_HELD_BACK,
	SG_PEAK,
	SG_UNMEASURED_GPUS,
	SG_WASTED_TIME,
	SG_OBSERVED,
	SG_WOULD_REFUSE,
	SG_WOULD_SLOW,
	SG_STRAYED,
	SG_OUT_OF_MEMORY,
	SG_FIGURE_COUNT
};

struct sg_sum {
	double figures[SG_FIGURE_COUNT];
	double measured_gpus, measured_held;
	const char *names[SG_MOST_SUM_KEYS]; /* printable; "" for a key that is not used */
	double gpu_number;                   /* under SG_BY_GPU, or NaN */
	size_t last_job;
	UT_hash_handle hh;
	char texts[];
};

/* Set the first two; the rest starts as zeros. With no key there is only the total. */
struct sg_sums {
	enum sg_sum_key keys[SG_MOST_SUM_KEYS];
	int key_count;
	struct sg_sum *by_name, *total;
	size_t job_count;
};

#define SG_EACH_SUM(each, sums) \
	for (const struct sg_sum *(each) = (sums)->by_name; (each); (each) = (each)->hh.next)

/* Whether a key is the day or the month. */
bool sg_sums_are_by_time(const struct sg_sums *sums);

/* A job's seconds are split between days or months. Its counts go to the one in which it began. */
void sg_sums_add(struct sg_sums *sums, const struct sg_analysis *analysis);

/* Adds one sum to another, as for a row that stands for many. Jobs in both count twice. */
void sg_sum_merge(struct sg_sum *sum, const struct sg_sum *other);

/* That figure, or NaN for a time used or wasted of which nothing was measured. */
double sg_sum_known(const struct sg_sum *sum, enum sg_figure figure);

/* What sums, and the jobs in a list, can be sorted by. */
enum sg_order {
	SG_MOST_HELD,
	SG_MOST_USED,
	SG_MOST_WASTED,
	SG_LEAST_EFFICIENT,
	SG_MOST_MEMORY,
	SG_MOST_JOBS,
	SG_BY_NAME
};

/* In that order; NULL-terminated. */
extern const char *const sg_orders[];

/* The lower comes first. Not for SG_BY_NAME. */
double sg_sum_rank(const struct sg_sum *sum, enum sg_order order);

void sg_sums_sort(struct sg_sums *sums, enum sg_order order);
void sg_sums_free(struct sg_sums *sums);
