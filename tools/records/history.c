#include "records/history.h"

#include <libgen.h>
#include <sys/file.h>
#include <unistd.h>

#include "core/state/state.h"
#include "util/cli.h"
#include "util/output_file.h"

bool sg_history_path(char path[PATH_MAX], struct sg_error *error)
{
	const char *named = sg_env_setting(environ, "SLOTGPU_HISTORY");
	const char *state = sg_env_setting(environ, "XDG_STATE_HOME");
	const char *home = sg_env_setting(environ, "HOME");
	bool fits;

	if (named || geteuid() == 0)
		fits = sg_format(path, PATH_MAX, "%s", named ?: SG_NODE_HISTORY);
	else if (state || home)
		fits = sg_format(path, PATH_MAX, "%s%s/slotgpu/usage.jsonl", state ?: home,
		                 state ? "" : "/.local/state");
	else
		return SG_FAIL(error, "this user has no HOME; set SLOTGPU_HISTORY to a file");
	return fits || SG_FAIL(error, "the history's path is too long");
}

bool sg_history_companion(const char *history, const char *suffix, char path[PATH_MAX])
{
	const char *name = sg_last_name(history);

	return sg_format(path, PATH_MAX, "%.*s.%s.%s", (int)(name - history), history, name,
	                 suffix);
}

static void make_directories(const char *file)
{
	char path[PATH_MAX];

	for (const char *slash = file; (slash = strchr(slash + 1, '/'));) {
		SG_FORMAT(path, "%.*s", (int)(slash - file), file);
		mkdir(path, 0755);
	}
}

static bool fail_to_write(const struct sg_history *history, struct sg_error *error)
{
	SG_KEEP_ERRNO;

	return SG_FAIL(error, "cannot write %s: %s; SLOTGPU_HISTORY can name another file",
	               history->path, strerror(errno));
}

/* The lock is on a private file. On the history itself, any reader could hold it. */
static bool open_locked(struct sg_history *history, bool waits)
{
	char path[PATH_MAX];

	make_directories(history->path);
	errno = ENAMETOOLONG;
	if (sg_history_companion(history->path, "lock", path))
		history->lock = open(path, O_RDWR | O_CREAT | SG_SHARED_FILE_FLAGS, 0600);
	if (history->lock >= 0 && flock(history->lock, LOCK_EX | (waits ? 0 : LOCK_NB)) == 0)
		history->fd = open(history->path, O_RDWR | O_APPEND | O_CREAT | O_CLOEXEC, 0644);
	return history->fd >= 0;
}

bool sg_history_open(struct sg_history *history, bool waits, struct sg_error *error)
{
	history->lock = history->fd = -1;
	if (!sg_history_path(history->path, error))
		return false;

	/* Users find their past jobs in root's history, whatever root's umask is. */
	mode_t mask = umask(022);

	if (geteuid() != 0)
		umask(mask);

	bool is_open = open_locked(history, waits);

	umask(mask);
	return is_open || fail_to_write(history, error);
}

void sg_history_close(struct sg_history *history)
{
	sg_close_at(&history->fd);
	sg_close_at(&history->lock);
}

bool sg_history_was_rotated(const struct sg_history *history)
{
	struct stat opened, named;

	return fstat(history->fd, &opened) != 0 || stat(history->path, &named) != 0 ||
	       opened.st_dev != named.st_dev || opened.st_ino != named.st_ino;
}

bool sg_history_append(struct sg_history *history, const char *lines, struct sg_error *error)
{
	char copy[PATH_MAX];

	if (!sg_append_lines(history->fd, lines))
		return fail_to_write(history, error);
	SG_COPY(copy, history->path);

	SG_AUTO_CLOSE int parent = open(dirname(copy), O_RDONLY | O_CLOEXEC);

	fsync(parent); /* the file may be new */
	return true;
}
