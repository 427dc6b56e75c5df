#include "records/saved_totals.h"

#include <dirent.h>
#include <sys/utsname.h>
#include <time.h>
#include <unistd.h>

#include "core/state/state.h"
#include "records/history.h"
#include "records/history_reader.h"
#include "records/period.h"
#include "records/state_scan.h"
#include "util/array.h"
#include "util/json.h"
#include "util/output_file.h"

#define SUFFIX ".running"
#define DRAFT_SUFFIX SUFFIX ".XXXXXX"
#define LOST_MESSAGE "the job's state was lost, as in a reboot; these are its last saved totals"

/* After that, totals under another domain are taken for this node's, from before it was renamed. */
#define ABANDONED_SECONDS (24 * 3600)

struct saved_reader {
	const struct sg_key_set *seen;
	struct sg_lines *lost, *running;
	const char *host;
	struct sg_saved_file *file;
	bool is_shared; /* the first release named the file without the host's domain */
};

bool sg_saved_is_lost(const struct sg_row *row)
{
	return row->degraded == 1 && strcmp(row->first_message, LOST_MESSAGE) == 0;
}

/* ---- The files ---- */

static int short_length(const char *host)
{
	return (int)strcspn(host, "./");
}

/* The name has the host's in it, as nodes may share a history. */
static bool path_of(const char *history, const char *host, int length, const char *suffix,
                    char path[PATH_MAX])
{
	SG_AUTO_FREE char *name = sg_text("%.*s%s", length, host, suffix);

	return sg_history_companion(history, name, path);
}

static bool ends_like(const char *name, const char *suffix, size_t significant)
{
	size_t length = strlen(name);

	return length >= strlen(suffix) &&
	       strncmp(name + length - strlen(suffix), suffix, significant) == 0;
}

/* This host's file comes first, and then those of its short name in any domain. */
static void find_files(struct sg_saved *saved, const char *host)
{
	char own[PATH_MAX], stem[PATH_MAX];

	if (!path_of(saved->history, host, (int)strcspn(host, "/"), SUFFIX, own) ||
	    !path_of(saved->history, host, short_length(host), ".", stem))
		return;
	SG_APPEND(saved, (struct sg_saved_file){.path = sg_text("%s", own), .is_own = true});

	int directory_length = (int)(sg_last_name(own) - own);
	SG_AUTO_FREE char *directory = sg_text("%.*s.", directory_length, own);
	DIR *listing = opendir(directory);

	for (const struct dirent *entry; listing && (entry = readdir(listing));) {
		const char *name = entry->d_name;
		bool is_draft = ends_like(name, DRAFT_SUFFIX, strlen(SUFFIX "."));

		if (sg_skip_prefix(name, sg_last_name(stem)) &&
		    strcmp(name, sg_last_name(own)) != 0 &&
		    (is_draft || ends_like(name, SUFFIX, strlen(SUFFIX))))
			SG_APPEND(saved,
			          (struct sg_saved_file){
					  .path = sg_text("%.*s%s", directory_length, own, name),
					  .is_draft = is_draft});
	}
	if (listing)
		closedir(listing);
}

/* ---- Reading ---- */

/* A job in a container may give any host name, and is this node's all the same. */
static bool is_another_nodes(const struct saved_reader *saved, const struct sg_row *row)
{
	int length = short_length(saved->host);
	bool is_namesake = short_length(row->host) == length &&
	                   strncmp(row->host, saved->host, (size_t)length) == 0 &&
	                   strcmp(row->host, saved->host) != 0;

	return (saved->is_shared ? is_namesake : !saved->file->is_own) &&
	       row->start_time + row->wall_seconds > (double)time(NULL) - ABANDONED_SECONDS;
}

static void end_as_lost(json_t *record, const struct sg_row *row)
{
	json_t *gpus = json_object_get(record, "gpus");
	char end[SG_TIME_SIZE];

	sg_time_format(row->start_time + row->wall_seconds, end);
	json_object_set_new(record, "end", json_string(end));
	json_object_set_new(record, "degraded", json_true());
	if (!*row->first_message)
		json_object_set_new(record, "first_message", json_string(LOST_MESSAGE));
	for (size_t i = 0; i < json_array_size(gpus); i++) {
		json_object_set_new(json_array_get(gpus, i), "memory_bytes", json_null());
		json_object_set_new(json_array_get(gpus, i), "pid", json_null());
	}
}

static void take_saved(struct sg_row *row, void *context)
{
	const struct saved_reader *saved = context;
	uint64_t key = sg_row_key(row);
	bool is_seen = sg_key_set_has(saved->seen, key);

	if (!is_seen && is_another_nodes(saved, row)) {
		sg_buffer_add(&saved->file->kept, "%s\n", row->line);
		return;
	}
	saved->file->has_changed = true;
	if (is_seen)
		return;

	json_t *record = sg_row_json(row);
	char *path = sg_or_die(strdup(sg_json_member_text(record, "ledger")));

	json_object_del(record, "ledger");
	if (sg_scan_is_lost(path, key)) {
		if (!*row->end) /* else it only waited for a next step, and its figures are whole */
			end_as_lost(record, row);
		sg_lines_add(saved->lost, record, row->start_time, key)->may_be_known = true;
		free(path);
	} else {
		sg_lines_add(saved->running, record, row->start_time, key)->ledger_path = path;
	}
}

void sg_saved_read(struct sg_saved *saved, const struct sg_key_set *seen, struct sg_lines *lost,
                   struct sg_lines *running)
{
	struct utsname system = {0};
	struct saved_reader context = {seen, lost, running, .host = system.nodename};
	struct sg_history_reader reader = {
		.visit = take_saved, .context = &context, .is_quiet = true};
	char shared[PATH_MAX];

	uname(&system);
	find_files(saved, system.nodename);
	path_of(saved->history, system.nodename, short_length(system.nodename), SUFFIX, shared);
	SG_EACH(file, saved) {
		context.file = file;
		context.is_shared = strcmp(file->path, shared) == 0;
		if (!file->is_draft)
			sg_history_read_file(&reader, file->path);
	}
	sg_key_set_free(&reader.files);
}

/* ---- Writing ---- */

static void add_line(struct sg_buffer *out, const struct sg_line *line)
{
	json_auto_t *name = sg_json_text(line->ledger_path ?: line->status_path);
	SG_AUTO_FREE char *quoted =
		sg_or_die(json_dumps(name, JSON_ENCODE_ANY | JSON_ENSURE_ASCII));

	sg_buffer_add(out, "{\"ledger\": %s, %s\n", quoted, line->text + 1);
}

static bool replace(struct sg_saved_file *saved, struct sg_error *error)
{
	struct sg_output_file file;

	if (saved->kept.failed)
		return SG_NO_MEMORY(error);
	if (!saved->kept.length)
		return unlink(saved->path) == 0 || errno == ENOENT ||
		       SG_FAIL(error, "cannot remove %s: %s", saved->path, strerror(errno));
	return sg_output_file_open(&file, saved->path, error) &&
	       sg_output_file_write(&file, saved->kept.data, 0600, error);
}

bool sg_saved_write(struct sg_saved *saved, const struct sg_lines *running, struct sg_error *error)
{
	if (!saved->count)
		return SG_FAIL(error, "the history's path is too long");
	SG_EACH(line, running)
		add_line(&saved->at[0].kept, line);

	/* Its own file is written first, so that a line that moves there is never in none. */
	SG_EACH(file, saved)
		if ((file->is_own || file->is_draft || file->has_changed) && !replace(file, error))
			return false;
	return true;
}

void sg_saved_free(struct sg_saved *saved)
{
	SG_EACH(file, saved) {
		free(file->path);
		free(file->kept.data);
	}
	free(saved->at);
}
