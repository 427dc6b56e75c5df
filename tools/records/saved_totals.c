#include "records/saved_totals.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/utsname.h>
#include <unistd.h>

#include "core/base/system.h"
#include "core/base/text.h"
#include "records/history.h"
#include "records/period.h"
#include "records/state_scan.h"
#include "util/array.h"
#include "util/json.h"
#include "util/output_file.h"

struct saved_reader {
	const struct sg_key_set *seen;
	struct sg_lines *lost, *running;
};

/* The name has the host's in it, as nodes may share a history in a user's home. */
static bool path_of(const char *history, char path[PATH_MAX])
{
	struct utsname system = {0};
	char suffix[sizeof system.nodename + 16];

	uname(&system);
	SG_FORMAT(suffix, "%.*s.running", (int)strcspn(system.nodename, "./"), system.nodename);
	return sg_history_companion(history, suffix, path);
}

static void end_as_lost(json_t *record, const struct sg_row *row)
{
	json_t *gpus = json_object_get(record, "gpus");
	char end[SG_TIME_SIZE];

	sg_time_format(row->start_time + row->wall_seconds, end);
	if (!*row->end)
		json_object_set_new(record, "end", json_string(end));
	json_object_set_new(record, "degraded", json_true());
	if (!*row->first_message)
		json_object_set_new(
			record, "first_message",
			json_string("the job's state was lost, as in a reboot; these are "
		                    "its last saved totals"));
	for (size_t i = 0; i < json_array_size(gpus); i++)
		json_object_set_new(json_array_get(gpus, i), "memory_bytes", json_null());
}

static void take_saved(struct sg_row *row, void *context)
{
	const struct saved_reader *saved = context;
	uint64_t key = sg_row_key(row);

	if (sg_key_set_has(saved->seen, key))
		return;

	json_t *record = sg_row_json(row);
	char *path = sg_or_die(strdup(sg_json_member_text(record, "ledger")));

	json_object_del(record, "ledger");
	if (sg_scan_is_lost(path, key)) {
		end_as_lost(record, row);
		sg_lines_add(saved->lost, record, row->start_time, key)->may_be_known = true;
		free(path);
	} else {
		sg_lines_add(saved->running, record, row->start_time, key)->ledger_path = path;
	}
}

void sg_saved_read(const char *history, const struct sg_key_set *seen, struct sg_lines *lost,
                   struct sg_lines *running)
{
	struct sg_history_reader reader = {.visit = take_saved,
	                                   .context = &(struct saved_reader){seen, lost, running},
	                                   .is_quiet = true};
	char path[PATH_MAX];

	if (path_of(history, path))
		sg_history_read(&reader, path);
	sg_key_set_free(&reader.files);
}

bool sg_saved_write(const char *history, const struct sg_lines *running, struct sg_error *error)
{
	struct sg_output_file file;
	struct sg_buffer out = {0};
	char path[PATH_MAX];

	if (!path_of(history, path))
		return SG_FAIL(error, "the history's path is too long");
	if (!running->count)
		return unlink(path) == 0 || errno == ENOENT ||
		       SG_FAIL(error, "cannot remove %s: %s", path, strerror(errno));
	SG_EACH(line, running) {
		json_auto_t *name = sg_json_text(line->ledger_path ?: line->status_path);
		SG_AUTO_FREE char *quoted =
			sg_or_die(json_dumps(name, JSON_ENCODE_ANY | JSON_ENSURE_ASCII));

		sg_buffer_add(&out, "{\"ledger\": %s, %s\n", quoted, line->text + 1);
	}

	SG_AUTO_FREE char *text = sg_or_die(sg_buffer_take(&out));

	return sg_output_file_open(&file, path, error) &&
	       sg_output_file_write(&file, text, 0600, error);
}
