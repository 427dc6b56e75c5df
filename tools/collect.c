/*
 * slotgpu collect. An ended job's ledger is first marked as closed, then written to the history,
 * and then removed. A ledger that is found closed, and a job whose ledger is lost, are looked for
 * in the history before they are written. So a kill at any point neither loses nor repeats a job.
 */
#include "collect.h"

#include <errno.h>
#include <glob.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "core/base/system.h"
#include "core/base/text.h"
#include "core/state/state.h"
#include "core/state/status_file.h"
#include "records/history.h"
#include "records/period.h"
#include "records/record.h"
#include "records/saved.h"
#include "records/scan.h"
#include "records/sweep.h"
#include "util/cli.h"

#define DEFAULT_PAUSE_SECONDS 3600

static const struct sg_command collect_command;

struct collection {
	double pause_seconds;
	bool is_quiet;
	struct sg_lines ended, running;
	struct sg_runs slurm_jobs;
	bool knows_slurm_jobs, has_failed;
	struct sg_error *error;
};

/* ---- Which jobs are over ---- */

/* While Slurm has a job on the node, it keeps a process with the title "slurmstepd: [JOB.STEP]". */
static void find_slurm_jobs(struct sg_runs *jobs)
{
	glob_t found = {0};
	struct stat status;
	char title[64];
	uint64_t job;

	glob("/proc/[0-9]*", GLOB_NOSORT, NULL, &found);
	for (size_t i = 0; i < found.gl_pathc; i++) {
		const char *process = found.gl_pathv[i];
		const char *rest =
			sg_read_text(process, "comm", title, sizeof title) &&
					strcmp(title, "slurmstepd") == 0 &&
					sg_read_text(process, "cmdline", title, sizeof title)
				? sg_skip_prefix(title, "slurmstepd: [")
				: NULL;

		if (rest && sg_scan_number(rest, &job) && stat(process, &status) == 0)
			sg_runs_add(jobs, sg_run_key(status.st_uid, job));
	}
	globfree(&found);
}

static bool may_go_on(struct collection *collection, const struct sg_ledger_copy *copy)
{
	const struct sg_ledger *ledger = copy->ledger;
	double idle_seconds = ((double)sg_realtime_ns() - (double)ledger->last_seen_ns) / SG_SECOND;
	uint64_t job;

	if (!ledger->identity.has_steps || ledger->stage == SG_STAGE_CLOSED ||
	    !sg_scan_number(ledger->identity.job, &job))
		return false;
	if (idle_seconds >= 0 && idle_seconds < collection->pause_seconds)
		return true;
	if (!collection->knows_slurm_jobs)
		find_slurm_jobs(&collection->slurm_jobs);
	collection->knows_slurm_jobs = true;
	return sg_runs_have(&collection->slurm_jobs, sg_run_key(0, job)) ||
	       sg_runs_have(&collection->slurm_jobs, sg_run_key(copy->owner, job));
}

static bool close_if_over(struct collection *collection, const char *path,
                          struct sg_ledger_copy *copy)
{
	/* One that a killed `collect` left half closed must be opened again if its job lives. */
	if (copy->ledger->stage == SG_STAGE_OPEN &&
	    (!copy->has_ended || may_go_on(collection, copy)))
		return false;
	if (sg_ledger_close(path, copy, collection->error))
		return copy->has_ended;
	collection->has_failed = true;
	return SG_FAIL_IN(collection->error, "cannot collect %s: ", path);
}

static void take_job(void *context, const char *path, struct sg_ledger_copy *copy,
                     bool is_status_file)
{
	struct collection *collection = context;
	bool may_be_known = is_status_file || copy->ledger->stage == SG_STAGE_CLOSED;
	bool is_over = is_status_file ? copy->has_ended : close_if_over(collection, path, copy);
	const struct sg_ledger_identity *identity = &copy->ledger->identity;
	struct sg_line *line = sg_lines_add(
		is_over ? &collection->ended : &collection->running, sg_record_from_ledger(copy),
		(double)identity->start_ns / SG_SECOND, sg_scan_key(copy));
	char status_file[PATH_MAX];

	line->may_be_known = may_be_known;
	if (!is_status_file)
		line->ledger_path = sg_or_die(strdup(path));
	if (is_status_file || sg_status_file_path(path, identity->run, status_file))
		line->status_path = sg_or_die(strdup(is_status_file ? path : status_file));
}

/* Where root keeps the node's history, a user must not take jobs out of it. */
static bool is_roots_to_collect(void)
{
	char directory[PATH_MAX];
	struct stat state, history;

	return geteuid() != 0 && sg_state_path(SG_STATE_NODE, environ, directory) &&
	       stat(directory, &state) == 0 && state.st_uid == 0 &&
	       stat(SG_NODE_HISTORY_DIRECTORY, &history) == 0 && history.st_uid == 0;
}

/* ---- Writing ---- */

static void note_known(struct sg_row *row, void *known)
{
	if (*row->run)
		sg_runs_add(known, sg_row_key(row));
}

static bool append_new(struct sg_history *history, struct sg_lines *ended, struct sg_error *error)
{
	struct sg_runs known = {0};
	struct sg_history_reader reader = {
		.visit = note_known, .context = &known, .is_quiet = true};
	struct sg_buffer out = {0};
	bool must_look = false;

	for (size_t i = 0; i < ended->count; i++)
		must_look |= ended->at[i].may_be_known;
	if (must_look)
		sg_history_read_rotated(&reader, history->path);
	sg_lines_sort(ended);
	for (size_t i = 0; i < ended->count; i++)
		if (sg_runs_add(&known, ended->at[i].key))
			sg_buffer_add(&out, "%s\n", ended->at[i].text);
	sg_runs_free(&known);
	sg_runs_free(&reader.files);

	SG_AUTO_FREE char *lines = sg_or_die(sg_buffer_take(&out));

	return !ended->count || sg_history_append(history, lines, error);
}

static void remove_file(struct collection *collection, const char *path)
{
	/* A directory of that name is somebody's prank. */
	if (path && unlink(path) != 0 && errno != ENOENT && errno != EISDIR && errno != EPERM)
		collection->has_failed =
			!SG_FAIL(collection->error, "cannot remove %s: %s", path, strerror(errno));
}

static bool move_jobs(struct collection *collection, struct sg_history *history)
{
	struct sg_scan scan = {.visit = take_job,
	                       .visit_other = sg_sweep,
	                       .context = collection,
	                       .is_quiet = collection->is_quiet,
	                       .skips_node = is_roots_to_collect()};

	sg_scan_state(&scan);
	sg_saved_read(history->path, &scan.seen, &collection->ended, &collection->running);
	sg_runs_free(&scan.seen);
	if (!append_new(history, &collection->ended, collection->error) ||
	    !sg_saved_write(history->path, &collection->running, collection->error))
		return false;
	for (size_t i = 0; i < collection->ended.count; i++) {
		remove_file(collection, collection->ended.at[i].status_path);
		remove_file(collection, collection->ended.at[i].ledger_path);
	}
	if (!collection->is_quiet && (scan.skips_node || scan.unreadable))
		sg_complain("%s are left for root to collect",
		            scan.skips_node ? "the jobs in the node's state directory"
		                            : "other users' jobs");
	if (scan.has_failed)
		return SG_FAIL(collection->error, "the node's jobs were not collected");
	return !collection->has_failed;
}

static bool collect_with(double pause_seconds, bool is_quiet, struct sg_error *error)
{
	struct collection collection = {
		.pause_seconds = pause_seconds, .is_quiet = is_quiet, .error = error};
	struct sg_history history;
	sighandler_t on_too_large = signal(SIGXFSZ, SIG_IGN);
	bool is_done = sg_history_open(&history, !is_quiet, error)
	                       ? move_jobs(&collection, &history)
	                       : history.lock >= 0 && errno == EWOULDBLOCK;

	signal(SIGXFSZ, on_too_large);
	sg_history_close(&history);
	sg_lines_free(&collection.ended);
	sg_lines_free(&collection.running);
	sg_runs_free(&collection.slurm_jobs);
	return is_done;
}

bool sg_collect_quietly(struct sg_error *error)
{
	return collect_with(DEFAULT_PAUSE_SECONDS, true, error);
}

static int collect(int argc, char **argv)
{
	static const struct option options[] = {
		{"pause", required_argument, NULL, 'p'}, SG_HELP_OPTION, {0}};
	double pause_seconds = DEFAULT_PAUSE_SECONDS;
	struct sg_error error;

	for (int option; (option = sg_next_option(&collect_command, argc, argv, ":h", options)) !=
	                 SG_OPTION_END;) {
		if (option == SG_OPTION_WRONG)
			return SG_EXIT_USAGE;
		if (!sg_duration_parse(optarg, &pause_seconds))
			return SG_EXIT(SG_EXIT_USAGE, "--pause %s: write 0, 90s, 30m, 12h or 7d",
			               optarg);
	}
	if (optind < argc)
		return SG_EXIT(SG_EXIT_USAGE,
		               "collect takes no argument; SLOTGPU_HISTORY names its file");
	return collect_with(pause_seconds, false, &error)
	               ? SG_EXIT_OK
	               : SG_EXIT(SG_EXIT_FAILURE, "%s", error.text);
}

SG_COMMAND(collect_command) = {
	.name = "collect",
	.summary = "move ended jobs into the history",
	.help = "usage: slotgpu collect [--pause DURATION]\n"
		"Moves ended jobs into the history, clears their state, and saves the totals of running\n"
		"jobs. The history is " SG_NODE_HISTORY " for root, else under\n"
		"$XDG_STATE_HOME; SLOTGPU_HISTORY names another. Run it every few minutes.\n"
		"\n"
		"  --pause DURATION  how long to wait for a Slurm job's next step; 1h by default\n"
		"\n"
		"Example: sudo slotgpu collect && slotgpu usage --since today\n",
	.run = collect,
};
