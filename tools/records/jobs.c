#include "records/jobs.h"

#include <string.h>
#include <unistd.h>

#include "core/base/system.h"
#include "records/history.h"
#include "records/record.h"
#include "records/saved_totals.h"
#include "records/state_scan.h"
#include "util/array.h"
#include "util/unix_users.h"

/*
 * The state is read before the history and visited after it. So a job that `collect` moves
 * meanwhile is not missed, and a run's final record wins over one made while it was running.
 */
struct job_walk {
	struct sg_jobs *jobs;
	sg_jobs_visit_fn *visit;
	void *context;
	bool is_own_only;
	struct sg_lines later; /* records that are visited after the history's */
	struct sg_key_set visited;
};

static bool is_wanted(const struct sg_jobs *jobs, const char *job)
{
	return !jobs->job || strcmp(jobs->job, job) == 0;
}

static void visit_once(struct job_walk *walk, struct sg_row *row)
{
	uint64_t key = sg_row_key(row);
	double part = sg_period_part(&walk->jobs->period, row->start_time, row->wall_seconds);

	if (!is_wanted(walk->jobs, row->job) || (key && !sg_key_set_add(&walk->visited, key)) ||
	    part <= 0)
		return;
	if (part < 1)
		sg_row_clip(row, part);
	walk->jobs->count++;
	walk->visit(row, walk->context);
}

static void take_past(struct sg_row *row, void *context)
{
	struct job_walk *walk = context;

	if (walk->is_own_only && row->uid != geteuid() &&
	    strcmp(row->user, sg_unix_user(geteuid())->name) != 0)
		return;
	if (*row->end || !*row->run)
		visit_once(walk, row);
	else
		sg_lines_add_row(&walk->later, row);
}

static void take_live(void *context, const char *path, struct sg_ledger_copy *copy,
                      bool is_status_file)
{
	struct job_walk *walk = context;
	const struct sg_ledger_identity *identity = &copy->ledger->identity;

	(void)path, (void)is_status_file;
	if (is_wanted(walk->jobs, identity->job))
		sg_lines_add(&walk->later, sg_record_from_ledger(copy),
		             (double)identity->start_ns / SG_SECOND, sg_scan_key(copy));
}

static void read_node(struct job_walk *walk, struct sg_history_reader *reader)
{
	struct sg_jobs *jobs = walk->jobs;
	struct sg_scan scan = {.visit = take_live,
	                       .context = walk,
	                       .with_status_files = jobs->with_status_files,
	                       .is_quiet = jobs->is_quiet};
	struct sg_error unused;
	char history[PATH_MAX];

	sg_scan_state(&scan);
	jobs->unreadable = scan.unreadable;
	jobs->has_failed = scan.has_failed;
	if (!jobs->skips_past && sg_history_path(history, &unused)) {
		sg_saved_read(history, &scan.seen, &walk->later, &walk->later);
		sg_history_read_rotated(reader, history);
	}
	sg_key_set_free(&scan.seen);

	/* Root has collected this user's jobs. */
	if (!jobs->skips_past && geteuid() != 0 && !sg_env_setting(environ, "SLOTGPU_HISTORY") &&
	    access(SG_NODE_HISTORY, R_OK) == 0) {
		walk->is_own_only = !jobs->job;
		sg_history_read_rotated(reader, SG_NODE_HISTORY);
	}
}

void sg_jobs_visit(struct sg_jobs *jobs, sg_jobs_visit_fn *visit, void *context)
{
	struct job_walk walk = {.jobs = jobs, .visit = visit, .context = context};
	struct sg_history_reader reader = {
		.visit = take_past, .context = &walk, .is_quiet = jobs->is_quiet};
	struct sg_row row = {0};
	struct sg_error unused;

	jobs->count = jobs->unreadable = 0;
	jobs->has_failed = false;
	for (char *const *file = jobs->files; file && *file; file++)
		sg_history_read(&reader, *file);
	if (!jobs->files)
		read_node(&walk, &reader);
	jobs->has_failed |= reader.has_failed;
	sg_lines_sort(&walk.later);
	SG_EACH(line, &walk.later)
		if (sg_row_parse(&row, line->text, strlen(line->text), &unused))
			visit_once(&walk, &row);
	sg_row_free(&row);
	sg_lines_free(&walk.later);
	sg_key_set_free(&walk.visited);
	sg_key_set_free(&reader.files);
}
