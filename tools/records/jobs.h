/* The one way to visit the records of live and past jobs. Each run of a job comes once. */
#pragma once

#include "records/history_lines.h"
#include "records/period.h"
#include "util/array.h"

/* All zeros asks for every job that this user can read. */
struct sg_jobs {
	const char *job;         /* only the runs of this job, by any id of job_id.h */
	bool prefers_schedulers; /* its short id counts for more than a name that a user gave */
	struct sg_strings users, groups; /* only theirs, if any is named */
	bool skips_past;         /* only jobs that still have state on this node, ended or not */
	bool with_status_files;  /* other users' jobs too, from their status files */
	bool skips_messages;     /* past jobs may lack what messages.h keeps apart */
	bool is_quiet;           /* no warning about what is skipped */
	char *const *files;      /* these histories, up to a NULL, in place of this node's jobs */
	struct sg_period period; /* a job that reaches beyond it has its seconds scaled */

	/* Set by the visit. */
	size_t count;      /* records visited */
	size_t unreadable; /* jobs that are other users' */
	bool is_ambiguous; /* `job` fits several, which was said */
	bool has_failed;   /* a directory or a file could not be read */
};

/* The row lasts until the call returns. Any user can give a job any id. */
typedef void sg_jobs_visit_fn(const struct sg_row *row, void *context);

/*
 * Past jobs in the history's order, then the others by their start. From exports of several
 * periods, a run comes as several parts that do not overlap.
 */
void sg_jobs_visit(struct sg_jobs *jobs, sg_jobs_visit_fn *visit, void *context);

/* For after a visit that found nothing: where it looked, for the caller to free. */
char *sg_jobs_places(const struct sg_jobs *jobs);

/* Not so a job with no GPU, nor one inside another, whose work is in its parent's record too. */
bool sg_jobs_count_in_sums(const struct sg_jobs *jobs, const struct sg_row *row);

/* Reads --since or --until into the period. A wrong time is a usage error. */
void sg_jobs_take_time(struct sg_jobs *jobs, bool is_until, const char *text);
