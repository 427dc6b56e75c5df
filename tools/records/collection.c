/*
 * An ended job's ledger is first marked as closed, then written to the history, and then
 * removed. A ledger that is found closed, and a job whose ledger is lost, are looked for
 * in the history before they are written. So a kill at any point neither loses nor repeats a job.
 */
#include "records/collection.h"

#include <errno.h>
#include <signal.h>
#include <string.h>
#include <sys/fsuid.h>
#include <time.h>
#include <unistd.h>

#include "core/base/system.h"
#include "core/base/text.h"
#include "core/state/holders.h"
#include "core/state/peer_dir.h"
#include "core/state/state.h"
#include "core/state/status_file.h"
#include "records/history.h"
#include "records/history_reader.h"
#include "records/messages.h"
#include "records/record.h"
#include "records/saved_totals.h"
#include "records/state_scan.h"
#include "records/steps.h"
#include "util/array.h"

#define ABANDONED_SECONDS 60

struct collection {
	struct sg_steps steps;
	struct sg_scan scan;
	struct sg_saved saved;
	struct sg_lines ended, running;
	bool has_failed;
	struct sg_error *error;
};

/* ---- Which jobs are over ---- */

static bool close_if_over(struct collection *collection, const char *path,
                          struct sg_ledger_copy *copy)
{
	/* Closing also reopens a live job's ledger that a killed `collect` left half closed. */
	if (copy->ledger->stage == SG_STAGE_OPEN &&
	    sg_steps_may_go_on(&collection->steps, path, copy))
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
	line->remover = collection->scan.acting_as;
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

/* ---- Files that belong to no job ---- */

/* A new ledger's temporary file whose job was killed, or a status file that cannot be read. */
static bool is_abandoned(const char *path)
{
	struct stat status;

	return strstr(sg_last_name(path), SG_LEDGER_SUFFIX ".") &&
	       sg_stat_at(AT_FDCWD, path, &status) &&
	       status.st_mtime < time(NULL) - ABANDONED_SECONDS;
}

static void sweep_card_dir(const char *path, bool is_of_holders)
{
	static struct sg_holders holders;
	SG_AUTO_CLOSE int directory = open(path, O_RDONLY | O_DIRECTORY | SG_SHARED_FILE_FLAGS);
	struct sg_peer_dir unused = {0};

	if (is_of_holders)
		sg_holders_list(directory, &holders, sg_monotonic_ns());
	else
		sg_peer_dir_list(&unused, directory, sg_monotonic_ns());
}

/* Removes only files with names like ours, and follows no link. */
static void sweep(void *unused, const char *path, bool is_damaged_ledger)
{
	(void)unused;
	if (is_damaged_ledger || is_abandoned(path))
		unlink(path);
	else if (sg_skip_prefix(sg_last_name(path), SG_PEER_DIR_PREFIX))
		sweep_card_dir(path, false);
	else if (sg_skip_prefix(sg_last_name(path), SG_HOLDERS_PREFIX))
		sweep_card_dir(path, true);
}

/* ---- Writing ---- */

static void note_known(struct sg_row *row, void *known)
{
	if (*row->run)
		sg_key_set_add(known, sg_row_key(row));
}

static bool append_new(struct sg_history *history, struct sg_lines *ended, struct sg_error *error)
{
	struct sg_key_set known = {0}, written = {0};
	struct sg_history_reader reader = {
		.visit = note_known, .context = &known, .is_quiet = true};
	struct sg_buffer out = {0};
	bool must_read_history = false;

	SG_EACH(line, ended)
		must_read_history |= line->may_be_known;
	if (must_read_history)
		sg_history_read_rotated(&reader, history->path);
	sg_lines_sort(ended);
	SG_EACH(line, ended)
		if (!(line->may_be_known && sg_key_set_has(&known, line->key)) &&
		    sg_key_set_add(&written, line->key))
			sg_buffer_add(&out, "%s\n", line->text);
	sg_key_set_free(&known);
	sg_key_set_free(&written);
	sg_key_set_free(&reader.files);

	SG_AUTO_FREE char *lines = sg_or_die(sg_buffer_take(&out));

	return !ended->count || sg_history_append(history, lines, error);
}

static void remove_file(struct collection *collection, const char *path)
{
	/* Any user can put a directory in a file's place, and that must not stop the collection. */
	if (path && unlink(path) != 0 && errno != ENOENT && errno != EISDIR && errno != EPERM)
		collection->has_failed =
			!SG_FAIL(collection->error, "cannot remove %s: %s", path, strerror(errno));
}

static void remove_files(struct collection *collection)
{
	SG_EACH(line, &collection->ended) {
		if (line->is_unfinished || !(line->status_path || line->ledger_path))
			continue;
		setfsuid(line->remover);
		remove_file(collection, line->status_path);
		remove_file(collection, line->ledger_path);
		setfsuid(geteuid());
	}
}

static bool move_jobs(struct collection *collection, struct sg_history *history)
{
	struct sg_scan *scan = &collection->scan;
	struct sg_error *error = collection->error;

	sg_scan_state(scan);
	sg_saved_read(&collection->saved, &scan->seen, &collection->ended, &collection->running);
	if (!sg_messages_set_aside(history, &collection->ended, error))
		collection->has_failed = true;
	if (!append_new(history, &collection->ended, error))
		return false;

	/*
	 * logrotate may have compressed the file without these lines. The next run looks for them.
	 */
	if (collection->ended.count && sg_history_was_rotated(history))
		return !collection->has_failed;
	if (!sg_saved_write(&collection->saved, &collection->running, error))
		return false;
	remove_files(collection);
	if (!scan->is_quiet && (scan->skips_node || scan->unreadable))
		sg_complain("%s are left for root to collect",
		            scan->skips_node ? "the jobs in the node's state directory"
		                             : "other users' jobs");
	if (scan->has_failed)
		return SG_FAIL(error, "the node's jobs were not collected");
	return !collection->has_failed;
}

bool sg_collect(double pause_seconds, bool is_quiet, struct sg_error *error)
{
	struct sg_history history;
	struct collection collection = {.steps.pause_seconds = pause_seconds,
	                                .scan = {.visit = take_job,
	                                         .visit_other = sweep,
	                                         .context = &collection,
	                                         .is_quiet = is_quiet,
	                                         .skips_node = is_roots_to_collect()},
	                                .saved.history = history.path,
	                                .error = error};
	sighandler_t on_too_large = signal(SIGXFSZ, SIG_IGN);
	bool is_done = sg_history_open(&history, !is_quiet, error)
	                       ? move_jobs(&collection, &history)
	                       : history.lock >= 0 && errno == EWOULDBLOCK;

	signal(SIGXFSZ, on_too_large);
	sg_history_close(&history);
	sg_key_set_free(&collection.scan.seen);
	sg_saved_free(&collection.saved);
	sg_lines_free(&collection.ended);
	sg_lines_free(&collection.running);
	return is_done;
}
