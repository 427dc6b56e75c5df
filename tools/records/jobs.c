#include "records/jobs.h"

#include <math.h>
#include <string.h>
#include <unistd.h>

#include "core/base/system.h"
#include "core/state/state.h"
#include "query/slurm_job.h"
#include "records/history.h"
#include "records/history_reader.h"
#include "records/job_choice.h"
#include "records/job_id.h"
#include "records/messages.h"
#include "records/overlaps.h"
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
	struct sg_history_reader reader;
	struct sg_messages messages;
	bool is_reading_roots;
	struct sg_lines later; /* records that are visited after the history's */
	struct sg_key_set visited;
};

static bool is_wanted(const struct sg_jobs *jobs, const struct sg_row *row)
{
	return (!jobs->job || sg_job_id_fit(jobs->job, row->job, row->short_id, row->run)) &&
	       (!jobs->users.count || sg_strings_have(&jobs->users, row->user)) &&
	       (!jobs->groups.count || sg_strings_have(&jobs->groups, row->group));
}

/* A user sees other users' past jobs only by asking for them. */
static bool names_any(const struct sg_jobs *jobs)
{
	return jobs->job || jobs->users.count || jobs->groups.count;
}

/* Visits what lies in the period, from that many seconds after the job's start. */
static void visit_from(struct job_walk *walk, struct sg_row *row, double from)
{
	struct sg_period period = walk->jobs->period;
	double offset = sg_or_zero(row->part_offset_seconds);

	if (from > offset && row->start_time + from > period.since)
		period.since = row->start_time + from;

	double part = sg_period_part(&period, row->start_time + offset, row->wall_seconds);
	double since = period.since - row->start_time;

	/* The parts of an export meet its period's ends only as closely as they were printed. */
	if (part <= 0 || (row->part > 0 && part * row->wall_seconds < SG_SAME_SECONDS && part < 1))
		return;
	if (part < 1)
		sg_row_clip(row, part, since > offset ? since : offset);
	walk->jobs->count++;
	walk->visit(row, walk->context);
}

static void take_past(struct sg_row *row, void *context)
{
	struct job_walk *walk = context;
	bool is_others = walk->is_reading_roots && row->uid != geteuid() &&
	                 strcmp(row->user, sg_unix_user(geteuid())->name) != 0;

	if (!is_wanted(walk->jobs, row) || (is_others && !names_any(walk->jobs)))
		return;
	if (is_others)
		sg_messages_withhold(row);
	else if (!walk->jobs->skips_messages)
		sg_messages_restore(&walk->messages, walk->reader.path, row);

	/* Any record of the run that is final and whole is better than the others. */
	if (*row->run && (!*row->end || row->part > 0 || sg_saved_is_lost(row)))
		sg_lines_add_row(&walk->later, row);
	else if (!*row->run || sg_key_set_add(&walk->visited, sg_row_key(row)))
		visit_from(walk, row, 0);
}

static void visit_later(struct job_walk *walk, struct sg_row *row, const struct sg_line *line)
{
	bool has_no_place = row->part > 0 && isnan(row->part_offset_seconds);
	double part = has_no_place ? sg_period_part(&walk->jobs->period, row->start_time,
	                                            row->wall_seconds / row->part)
	                           : 0;

	if (part > 0 && part < 1) {
		walk->jobs->has_failed = true;
		sg_complain("skipping job %s: its export does not say which part of it this is; "
		            "export it again, or leave out --since and --until",
		            row->job);
		return;
	}
	row->part_offset_seconds = row->part > 0 ? line->offset : row->part_offset_seconds;
	visit_from(walk, row, line->counts_from);
}

static void take_live(void *context, const char *path, struct sg_ledger_copy *copy,
                      bool is_status_file)
{
	struct job_walk *walk = context;
	const struct sg_ledger_identity *identity = &copy->ledger->identity;

	(void)path, (void)is_status_file;
	sg_lines_add(&walk->later, sg_record_from_ledger(copy),
	             (double)identity->start_ns / SG_SECOND, sg_scan_key(copy));
}

static void read_node(struct job_walk *walk)
{
	struct sg_jobs *jobs = walk->jobs;
	struct sg_scan scan = {.visit = take_live,
	                       .context = walk,
	                       .with_status_files = jobs->with_status_files,
	                       .is_quiet = jobs->is_quiet};
	struct sg_error unused;
	char history[PATH_MAX];
	struct sg_saved saved = {.history = history};

	sg_scan_state(&scan);
	jobs->unreadable = scan.unreadable;
	jobs->has_failed = scan.has_failed;
	if (!jobs->skips_past && sg_history_path(history, &unused)) {
		sg_saved_read(&saved, &scan.seen, &walk->later, &walk->later);
		sg_history_read_rotated(&walk->reader, history);
	}
	sg_saved_free(&saved);
	sg_key_set_free(&scan.seen);

	/* Root has collected this user's jobs. */
	if (!jobs->skips_past && geteuid() != 0 && !sg_env_setting(environ, "SLOTGPU_HISTORY")) {
		walk->is_reading_roots = true;
		sg_history_read_rotated(&walk->reader, SG_NODE_HISTORY);
	}
}

static void visit_all(struct sg_jobs *jobs, sg_jobs_visit_fn *visit, void *context)
{
	struct job_walk walk = {
		.jobs = jobs,
		.visit = visit,
		.context = context,
		.reader = {.visit = take_past, .context = &walk, .is_quiet = jobs->is_quiet}};
	struct sg_row row = {0};
	struct sg_error unused;

	jobs->count = jobs->unreadable = 0;
	jobs->has_failed = false;
	if (jobs->files)
		sg_history_read_all(&walk.reader, jobs->files);
	else
		read_node(&walk);
	jobs->has_failed |= walk.reader.has_failed;
	sg_overlaps_mark(&walk.later);
	sg_lines_sort(&walk.later);
	SG_EACH(line, &walk.later)
		if (!line->is_repeat && !sg_key_set_has(&walk.visited, line->key) &&
		    sg_row_parse(&row, line->text, strlen(line->text), &unused) &&
		    is_wanted(jobs, &row))
			visit_later(&walk, &row, line);
	sg_row_free(&row);
	sg_lines_free(&walk.later);
	sg_messages_free(&walk.messages);
	sg_key_set_free(&walk.visited);
	sg_key_set_free(&walk.reader.files);
}

static void keep(const struct sg_row *row, void *lines)
{
	sg_lines_add_row(lines, row);
}

static void visit_one(struct sg_jobs *jobs, sg_jobs_visit_fn *visit, void *context)
{
	struct sg_lines fitting = {0};

	visit_all(jobs, keep, &fitting);
	sg_job_choose(jobs, &fitting, visit, context);
	sg_lines_free(&fitting);
}

void sg_jobs_visit(struct sg_jobs *jobs, sg_jobs_visit_fn *visit, void *context)
{
	const char *typed = jobs->job;
	char number[SG_JOB_ID_SIZE];

	(typed ? visit_one : visit_all)(jobs, visit, context);

	/* Only the TaskProlog puts the id of an array's task into its record. */
	if (typed && !jobs->count && !jobs->is_ambiguous && !jobs->files &&
	    sg_slurm_job_number(typed, number, sizeof number)) {
		jobs->job = number;
		visit_one(jobs, visit, context);
		jobs->job = typed;
	}
}

char *sg_jobs_places(const struct sg_jobs *jobs)
{
	char state[PATH_MAX] = "", history[PATH_MAX] = "a history";
	struct sg_error unused;

	sg_state_path(SG_STATE_NODE, environ, state);
	sg_history_path(history, &unused);
	return sg_text(jobs->files ? "those files" : "%s, this user's own state or %s", state,
	               history);
}

bool sg_jobs_count_in_sums(const struct sg_jobs *jobs, const struct sg_row *row)
{
	return row->gpu_count &&
	       (!*row->parent || (jobs->job && strcmp(row->parent, row->job) != 0));
}

void sg_jobs_take_time(struct sg_jobs *jobs, bool is_until, const char *text)
{
	struct sg_period *period = &jobs->period;
	struct sg_error error;

	if (!sg_time_parse(text, is_until ? &period->until : &period->since, &error))
		sg_usage_error("%s: %s", is_until ? "--until" : "--since", error.text);
	period->has_until |= is_until;
	if (period->has_until && period->until <= period->since)
		sg_usage_error("--until must be later than --since; a day or a month means its "
		               "start, so name the one after");
}
