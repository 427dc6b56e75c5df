#include "records/messages.h"

#include <pwd.h>
#include <unistd.h>

#include "core/base/hash.h"
#include "core/state/state.h"
#include "records/saved_totals.h"
#include "records/state_scan.h"
#include "util/array.h"
#include "util/json.h"
#include "util/output_file.h"
#include "util/unix_users.h"

#define LONGEST_LINE 8192
#define MOST_LINES 2000000 /* a file's owner can make it endless */

/* A setting that could not be used always has a message. Any other names only the job's GPUs. */
static const char *const private_fields[] = {"first_message", "assigned_by"};

struct sg_message {
	uint64_t key;
	char *line;
	UT_hash_handle hh;
};

static bool path_of(const char *history, uid_t user, char path[PATH_MAX])
{
	errno = ENAMETOOLONG;
	return sg_format(path, PATH_MAX, "%.*s.messages.%u", (int)(sg_last_name(history) - history),
	                 history, user);
}

/* ---- Taking them out ---- */

/* The collector's own sentences quote nothing. */
static bool has_private_text(const struct sg_row *row)
{
	return *row->first_message && !sg_saved_is_lost(row) &&
	       strcmp(row->first_message, SG_NO_LEDGER_MESSAGE) != 0;
}

/* An account such as `nobody` runs many people's jobs, and they must not read each other's. */
static uid_t owner_of(const struct sg_row *row)
{
	uid_t uid = (uid_t)sg_or_zero(row->uid);
	const struct sg_unix_account *account = sg_unix_user(uid);

	if (!account->runs_others_jobs || strcmp(row->user, account->name) == 0)
		return uid;

	const struct passwd *person = getpwnam(row->user);

	return person ? person->pw_uid : 0;
}

/* Returns the fields that the row loses. */
static json_t *split(struct sg_row *row, uid_t owner)
{
	json_auto_t *record = sg_row_json(row);
	json_t *taken = sg_or_die(
		json_pack("{sI ss}", "uid", (json_int_t)sg_or_zero(row->uid), "run", row->run));

	for (size_t i = 0; i < SG_COUNT(private_fields); i++) {
		json_object_set(taken, private_fields[i],
		                json_object_get(record, private_fields[i]));
		json_object_set_new(record, private_fields[i], json_null());
	}
	json_object_set_new(record, "private_to", json_integer(owner));
	sg_row_replace(row, record);
	return taken;
}

void sg_messages_withhold(struct sg_row *row)
{
	if (has_private_text(row))
		json_decref(split(row, owner_of(row)));
}

/* ---- Writing ---- */

/* Where others can write in the directory, one of them may have made the file first. */
static bool make_private(int fd, const struct sg_history *history, uid_t owner)
{
	struct stat file, public;

	if (fstat(fd, &file) != 0 || fstat(history->fd, &public) != 0)
		return false;
	errno = EEXIST;
	if (!S_ISREG(file.st_mode) || file.st_nlink != 1 ||
	    (file.st_uid != owner && file.st_uid != geteuid() && file.st_uid != public.st_uid))
		return false;

	/* On a file server that does not trust root, the file stays the collector's. */
	return fchmod(fd, 0600) == 0 &&
	       (fchown(fd, owner, (gid_t)-1) == 0 || errno == EPERM || errno == EINVAL);
}

static bool append(const struct sg_history *history, uid_t owner, const char *lines,
                   struct sg_error *error)
{
	char path[PATH_MAX];
	SG_AUTO_CLOSE int fd =
		path_of(history->path, owner, path)
			? open(path, O_RDWR | O_APPEND | O_CREAT | SG_SHARED_FILE_FLAGS, 0600)
			: -1;

	return (fd >= 0 && make_private(fd, history, owner) && sg_append_lines(fd, lines)) ||
	       SG_FAIL(error, "cannot write %s: %s", path, strerror(errno));
}

struct taken_list {
	struct taken {
		uid_t owner;
		char *text;
		struct sg_line *from;
	} * at;
	size_t count;
};

static void take_out(struct taken_list *list, struct sg_line *line)
{
	struct sg_row row = {0};
	struct sg_error unused;

	if (sg_row_parse(&row, line->text, strlen(line->text), &unused) && has_private_text(&row)) {
		uid_t owner = geteuid() ?: owner_of(&row);
		json_auto_t *fields = split(&row, owner);

		SG_APPEND(list, (struct taken){owner, sg_json_line(fields), line});
		free(line->text);
		line->text = sg_text("%s", row.line);
	}
	sg_row_free(&row);
}

static int by_owner(const void *a, const void *b)
{
	const struct taken *left = a, *right = b;

	return (left->owner > right->owner) - (left->owner < right->owner);
}

bool sg_messages_set_aside(const struct sg_history *history, struct sg_lines *lines,
                           struct sg_error *error)
{
	struct taken_list list = {0};
	bool is_done = true;

	SG_EACH(line, lines)
		take_out(&list, line);
	SG_SORT(&list, by_owner);
	for (size_t first = 0, end = 0; first < list.count;) {
		struct sg_buffer out = {0};

		for (; end < list.count && list.at[end].owner == list.at[first].owner; end++)
			sg_buffer_add(&out, "%s", list.at[end].text);

		SG_AUTO_FREE char *text = sg_or_die(sg_buffer_take(&out));
		bool is_written = append(history, list.at[first].owner, text, error);

		is_done &= is_written;
		for (; first < end; first++) {
			list.at[first].from->is_unfinished = !is_written;
			free(list.at[first].text);
		}
	}
	free(list.at);
	return is_done;
}

/* ---- Reading ---- */

/* The owner is part of the key, or a user could put words into another's record. */
static uint64_t key_of(uid_t owner, double uid, const char *run)
{
	return sg_key_of(sg_key_of(owner, (uid_t)sg_min((uint64_t)(uid > 0 ? uid : 0), UINT32_MAX)),
	                 sg_hash(run));
}

static void keep(struct sg_messages *messages, uid_t owner, const char *line)
{
	json_auto_t *fields = json_loads(line, 0, NULL);
	uint64_t key = key_of(owner, (double)json_integer_value(json_object_get(fields, "uid")),
	                      sg_json_member_text(fields, "run"));
	struct sg_message *message;

	HASH_FIND(hh, messages->by_run, &key, sizeof key, message);
	if (message || !fields)
		return;
	message = sg_or_die(malloc(sizeof *message));
	*message = (struct sg_message){.key = key, .line = sg_text("%s", line)};
	HASH_ADD(hh, messages->by_run, key, sizeof key, message);
	sg_or_die(message->hh.tbl);
}

static void load(struct sg_messages *messages, const char *path, uid_t owner)
{
	int fd = open(path, O_RDONLY | SG_SHARED_FILE_FLAGS);
	FILE *file = fd < 0 ? NULL : sg_or_die(fdopen(fd, "r"));
	char line[LONGEST_LINE];

	if (!file)
		return;
	for (int count = 0; count < MOST_LINES && fgets(line, sizeof line, file); count++)
		keep(messages, owner, line);
	fclose(file);
}

void sg_messages_restore(struct sg_messages *messages, const char *history, struct sg_row *row)
{
	char path[PATH_MAX];
	const struct sg_message *message;

	if (!(row->private_to <= UINT32_MAX) || !path_of(history, (uid_t)row->private_to, path))
		return;
	if (sg_key_set_add(&messages->files, sg_hash(path)))
		load(messages, path, (uid_t)row->private_to);

	uint64_t key = key_of((uid_t)row->private_to, row->uid, row->run);

	HASH_FIND(hh, messages->by_run, &key, sizeof key, message);
	if (!message)
		return;

	json_auto_t *record = sg_row_json(row), *fields = json_loads(message->line, 0, NULL);

	for (size_t i = 0; i < SG_COUNT(private_fields); i++)
		json_object_set_new(record, private_fields[i],
		                    sg_json_text(sg_json_member_text(fields, private_fields[i])));
	json_object_del(record, "private_to");
	sg_row_replace(row, record);
}

void sg_messages_free(struct sg_messages *messages)
{
	for (struct sg_message *message = messages->by_run; message; message = message->hh.next)
		free(message->line);
	SG_HASH_FREE(messages->by_run);
	sg_key_set_free(&messages->files);
}
