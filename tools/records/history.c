#include "records/history.h"

#include <errno.h>
#include <fcntl.h>
#include <fts.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <unistd.h>
#include <zlib.h>

#include "core/base/plain_text.h"
#include "core/base/system.h"
#include "core/base/text.h"
#include "core/state/state.h"
#include "util/cli.h"
#include "util/output_file.h"

#define LONGEST_LINE (8 << 20)
#define READ_SIZE (128 << 10)
#define MOST_WARNINGS 10 /* for one file */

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

/* ---- Reading ---- */

struct history_file {
	struct sg_history_reader *reader;
	const char *path;
	const char *wrong_encoding; /* or NULL */
	size_t line_number, skipped, taken;
	struct sg_row row;
};

static void fail(struct sg_history_reader *reader, const char *path, const char *reason)
{
	reader->has_failed = true;
	if (!reader->is_quiet)
		sg_complain("cannot read %s: %s", path, reason);
}

static void fail_encoding(const struct history_file *input)
{
	struct sg_error error;

	sg_fail_encoding("-", input->wrong_encoding, &error);
	fail(input->reader, input->path, error.text);
}

static void take_line(struct history_file *input, char *line, char *end)
{
	struct sg_error error;

	input->line_number++;
	line = (char *)sg_skip_prefix(line, "\xef\xbb\xbf") ?: line;

	/* A file system that crashed may have left zeros. */
	while (line < end && (!*line || sg_is_space(*line)))
		line++;
	while (end > line && sg_is_space(end[-1]))
		end--;
	*end = '\0';
	if (line == end)
		return;
	if (sg_row_parse(&input->row, line, (size_t)(end - line), &error)) {
		input->taken++;
		input->reader->visit(&input->row, input->reader->context);
	} else if (++input->skipped <= MOST_WARNINGS && !input->reader->is_quiet) {
		sg_complain("%s:%zu: skipping this line: %s", input->path, input->line_number,
		            error.text);
	}
}

static void take_lines(struct history_file *input, gzFile file)
{
	SG_AUTO_FREE char *buffer = sg_or_die(malloc(LONGEST_LINE + READ_SIZE + 1));
	size_t kept = 0;

	for (int got; (got = gzread(file, buffer + kept, READ_SIZE)) > 0;) {
		char *line = buffer, *from = buffer + kept, *end = from + got;

		*end = '\0';
		if (!input->line_number)
			input->wrong_encoding = sg_wide_encoding(buffer, (size_t)(end - buffer));
		for (char *newline; (newline = memchr(from, '\n', (size_t)(end - from)));) {
			take_line(input, line, newline);
			from = line = newline + 1;
		}
		kept = sg_min((size_t)(end - line), LONGEST_LINE);
		if (line != buffer)
			memmove(buffer, line, kept);
	}
	buffer[kept] = '\0';
	take_line(input, buffer, buffer + kept);
}

static void read_file(struct sg_history_reader *reader, const char *path)
{
	struct history_file input = {.reader = reader, .path = path};
	SG_AUTO_CLOSE int fd = strcmp(path, "-") == 0 ? dup(STDIN_FILENO)
	                                              : open(path, O_RDONLY | O_CLOEXEC | O_NOCTTY);
	struct stat status;
	int code;

	if (fd < 0 || fstat(fd, &status) != 0) {
		fail(reader, path, strerror(errno));
		return;
	}
	if (!sg_key_set_add(&reader->files, sg_key_of(status.st_dev, status.st_ino)))
		return;

	gzFile file = gzdopen(fcntl(fd, F_DUPFD_CLOEXEC, 0), "r");

	if (!file) {
		fail(reader, path, strerror(errno));
		return;
	}
	take_lines(&input, file);
	gzerror(file, &code);
	if (code != Z_OK)
		fail(reader, path,
		     code == Z_ERRNO ? strerror(errno) : "it is cut short or damaged");
	else if (input.wrong_encoding && !input.taken)
		fail_encoding(&input);
	else if (input.skipped > 1 && !input.taken)
		fail(reader, path,
		     "no line is a usage record; it must be JSON lines in UTF-8, plain or gzipped");
	else if (input.skipped > MOST_WARNINGS && !reader->is_quiet)
		sg_complain("%s: skipped %zu lines in all", path, input.skipped);
	gzclose(file);
	sg_row_free(&input.row);
}

static int by_age(const FTSENT **a, const FTSENT **b)
{
	bool are_files = (*a)->fts_info == FTS_F && (*b)->fts_info == FTS_F;
	time_t left = are_files ? (*a)->fts_statp->st_mtime : (*a)->fts_info,
	       right = are_files ? (*b)->fts_statp->st_mtime : (*b)->fts_info;

	return left != right ? (left > right) - (left < right)
	                     : strverscmp((*b)->fts_name, (*a)->fts_name);
}

static bool is_rotated(const char *name, const char *history)
{
	const char *rest = sg_skip_prefix(name, sg_last_name(history));

	return rest && (*rest == '.' || *rest == '-') && sg_is_digit(rest[1]);
}

/* With `history`, only its rotated files, and nothing deeper. */
static void read_directory(struct sg_history_reader *reader, const char *path, const char *history)
{
	FTS *tree = sg_or_die(fts_open((char *[]){(char *)path, NULL}, FTS_LOGICAL, by_age));

	for (FTSENT *entry; (entry = fts_read(tree));) {
		const char *name = entry->fts_name;

		if (entry->fts_level && (history || *name == '.'))
			fts_set(tree, entry, FTS_SKIP);
		if (entry->fts_info == FTS_DNR && !history)
			fail(reader, entry->fts_path, strerror(entry->fts_errno));
		if (entry->fts_info == FTS_F &&
		    (history ? is_rotated(name, history) : *name != '.' && strstr(name, ".jsonl")))
			read_file(reader, entry->fts_path);
	}
	fts_close(tree);
}

void sg_history_read(struct sg_history_reader *reader, const char *path)
{
	struct stat status;

	if (stat(path, &status) == 0 && S_ISDIR(status.st_mode))
		read_directory(reader, path, NULL);
	else
		read_file(reader, path);
}

static void directory_of(const char *path, char directory[PATH_MAX])
{
	sg_format(directory, PATH_MAX, "%.*s.", (int)(sg_last_name(path) - path), path);
}

void sg_history_read_rotated(struct sg_history_reader *reader, const char *history)
{
	char directory[PATH_MAX];

	directory_of(history, directory);
	read_directory(reader, directory, history);
	if (access(history, F_OK) == 0)
		read_file(reader, history);
}

/* ---- Writing ---- */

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
bool sg_history_open(struct sg_history *history, bool waits, struct sg_error *error)
{
	char path[PATH_MAX];

	history->lock = history->fd = -1;
	if (!sg_history_path(history->path, error))
		return false;
	make_directories(history->path);
	errno = ENAMETOOLONG;
	if (sg_history_companion(history->path, "lock", path))
		history->lock = open(path, O_RDWR | O_CREAT | SG_SHARED_FILE_FLAGS, 0600);
	if (history->lock >= 0 && flock(history->lock, LOCK_EX | (waits ? 0 : LOCK_NB)) == 0)
		history->fd = open(history->path, O_RDWR | O_APPEND | O_CREAT | O_CLOEXEC, 0644);
	return history->fd >= 0 || fail_to_write(history, error);
}

void sg_history_close(struct sg_history *history)
{
	sg_close_at(&history->fd);
	sg_close_at(&history->lock);
}

bool sg_history_append(struct sg_history *history, const char *lines, struct sg_error *error)
{
	off_t size = lseek(history->fd, 0, SEEK_END);
	char last = '\n', directory[PATH_MAX];

	/* A line that a killed writer tore must not spoil the next. */
	if (size > 0 && pread(history->fd, &last, 1, size - 1) != 1)
		return fail_to_write(history, error);
	if (!sg_write_all(history->fd, last == '\n' ? "" : "\n") ||
	    !sg_write_all(history->fd, lines) || fsync(history->fd) != 0) {
		fail_to_write(history, error);
		if (ftruncate(history->fd, size) != 0)
			sg_error_prefix(error, "its last line may be torn: ");
		return false;
	}
	directory_of(history->path, directory);

	SG_AUTO_CLOSE int parent = open(directory, O_RDONLY | O_CLOEXEC);

	fsync(parent); /* the file may be new */
	return true;
}
