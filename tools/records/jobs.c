#include "jobs.h"

#include <string.h>
#include <unistd.h>

#include "core/base/system.h"
#include "record.h"
#include "records/history.h"
#include "records/saved.h"
#include "records/scan.h"
#include "util/unix_users.h"

/*
 * The state is read before the history and visited after it. So a job that `collect` moves
 * meanwhile is not missed, and a final record goes before any earlier look at the same run.
 */
struct tour {
	struct sg_jobs *jobs;
	sg_jobs_row_fn *visit;
	void *context;
	bool is_own_only;
	struct sg_lines later;
	struct sg_runs visited;
};

static bool is_wanted(const struct sg_jobs *jobs, const char *job)
{
	return !jobs->job || strcmp(jobs->job, job) == 0;
}

static void offer(struct tour *tour, struct sg_row *row)
{
	uint64_t key = sg_row_key(row);
	double part = sg_period_part(&tour->jobs->period, row->start_time, row->wall_seconds);

	if (!is_wanted(tour->jobs, row->job) || (key && !sg_runs_add(&tour->visited, key)) ||
	    part <= 0)
		return;
	if (part < 1)
		sg_row_clip(row, part);
	tour->jobs->count++;
	tour->visit(row, tour->context);
}

static void take_past(struct sg_row *row, void *context)
{
	struct tour *tour = context;

	if (tour->is_own_only && row->uid != geteuid() &&
	    strcmp(row->user, sg_unix_user(geteuid())->name) != 0)
		return;
	if (*row->end || !*row->run)
		offer(tour, row);
	else
		sg_lines_add_row(&tour->later, row);
}

static void take_live(void *context, const char *path, struct sg_ledger_copy *copy,
                      bool is_status_file)
{
	struct tour *tour = context;
	const struct sg_ledger_identity *identity = &copy->ledger->identity;

	(void)path, (void)is_status_file;
	if (is_wanted(tour->jobs, identity->job))
		sg_lines_add(&tour->later, sg_record_from_ledger(copy),
		             (double)identity->start_ns / SG_SECOND, sg_scan_key(copy));
}

static void read_node(struct tour *tour, struct sg_history_reader *reader)
{
	struct sg_jobs *jobs = tour->jobs;
	struct sg_scan scan = {.visit = take_live,
	                       .context = tour,
	                       .with_status_files = jobs->with_status_files,
	                       .is_quiet = jobs->is_quiet};
	struct sg_error unused;
	char history[PATH_MAX];

	sg_scan_state(&scan);
	jobs->unreadable = scan.unreadable;
	jobs->has_failed = scan.has_failed;
	if (!jobs->skips_past && sg_history_path(history, &unused)) {
		sg_saved_read(history, &scan.seen, &tour->later, &tour->later);
		sg_history_read_rotated(reader, history);
	}
	sg_runs_free(&scan.seen);

	/* Root has collected this user's jobs. */
	if (!jobs->skips_past && geteuid() != 0 && !sg_env_setting(environ, "SLOTGPU_HISTORY") &&
	    access(SG_NODE_HISTORY, R_OK) == 0) {
		tour->is_own_only = !jobs->job;
		sg_history_read_rotated(reader, SG_NODE_HISTORY);
	}
}

void sg_jobs_visit_rows(struct sg_jobs *jobs, sg_jobs_row_fn *visit, void *context)
{
	struct tour tour = {.jobs = jobs, .visit = visit, .context = context};
	struct sg_history_reader reader = {
		.visit = take_past, .context = &tour, .is_quiet = jobs->is_quiet};
	struct sg_row row = {0};
	struct sg_error unused;

	jobs->count = jobs->unreadable = 0;
	jobs->has_failed = false;
	for (char *const *file = jobs->files; file && *file; file++)
		sg_history_read(&reader, *file);
	if (!jobs->files)
		read_node(&tour, &reader);
	jobs->has_failed |= reader.has_failed;
	sg_lines_sort(&tour.later);
	for (size_t i = 0; i < tour.later.count; i++)
		if (sg_row_parse(&row, tour.later.at[i].text, strlen(tour.later.at[i].text),
		                 &unused))
			offer(&tour, &row);
	sg_row_free(&row);
	sg_lines_free(&tour.later);
	sg_runs_free(&tour.visited);
	sg_runs_free(&reader.files);
}

struct as_json {
	sg_jobs_visit_fn *visit;
	void *context;
};

static void visit_as_json(const struct sg_row *row, void *context)
{
	const struct as_json *caller = context;
	json_t *record = sg_row_json(row);

	caller->visit(record, caller->context);
	json_decref(record);
}

void sg_jobs_visit(struct sg_jobs *jobs, sg_jobs_visit_fn *visit, void *context)
{
	sg_jobs_visit_rows(jobs, visit_as_json, &(struct as_json){visit, context});
}
