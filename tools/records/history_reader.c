#include "records/history_reader.h"

#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>
#include <zlib.h>

#include "core/base/plain_text.h"
#include "records/history_listing.h"
#include "util/array.h"

#define LONGEST_LINE (8 << 20)
#define READ_SIZE (128 << 10)
#define MOST_WARNINGS 10 /* for one file */
#define MOST_LISTINGS 200
#define MOST_OPENED_AHEAD 512

/* ---- One file ---- */

struct history_file {
	struct sg_history_reader *reader;
	const char *path;
	const char *wrong_encoding; /* or NULL */
	bool may_be_cut_short;
	size_t line_number, skipped, taken;
	struct sg_row row;
};

static void fail(struct sg_history_reader *reader, const char *path, const char *reason)
{
	reader->has_failed = true;
	if (!reader->is_quiet && sg_key_set_add(&reader->files, sg_hash(path)))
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
	if (!input->may_be_cut_short)
		take_line(input, buffer, buffer + kept);
}

static void report(const struct history_file *input, int code)
{
	struct sg_history_reader *reader = input->reader;

	if (code != Z_OK && !(code == Z_BUF_ERROR && input->may_be_cut_short))
		fail(reader, input->path,
		     code == Z_ERRNO ? strerror(errno) : "it is cut short or damaged");
	else if (input->wrong_encoding && !input->taken)
		fail_encoding(input);
	else if (input->skipped > 1 && !input->taken)
		fail(reader, input->path,
		     "no line is a usage record; it must be JSON lines in UTF-8, plain or gzipped");
	else if (input->skipped > MOST_WARNINGS && !reader->is_quiet)
		sg_complain("%s: skipped %zu lines in all", input->path, input->skipped);
}

/* The inode alone would not do: logrotate's next file often gets that of the one it deleted. */
static uint64_t key_of(const struct stat *status)
{
	uint64_t modified_ns =
		(uint64_t)status->st_mtim.tv_sec * SG_SECOND + (uint64_t)status->st_mtim.tv_nsec;

	return sg_key_of(sg_key_of(status->st_dev, status->st_ino),
	                 sg_key_of((uint64_t)status->st_size, modified_ns));
}

static void read_open_file(struct history_file input, int fd)
{
	struct stat status;
	int code;

	if (fd < 0 || fstat(fd, &status) != 0) {
		fail(input.reader, input.path, strerror(errno));
		return;
	}
	if (!sg_key_set_add(&input.reader->files, key_of(&status)))
		return;

	gzFile file = gzdopen(fcntl(fd, F_DUPFD_CLOEXEC, 0), "r");

	if (!file) {
		fail(input.reader, input.path, strerror(errno));
		return;
	}
	input.reader->path = input.path;
	take_lines(&input, file);
	gzerror(file, &code);
	report(&input, code);
	gzclose(file);
	sg_row_free(&input.row);
}

static int open_file(const char *path)
{
	return open(path, O_RDONLY | O_CLOEXEC | O_NOCTTY);
}

void sg_history_read_file(struct sg_history_reader *reader, const char *path)
{
	SG_AUTO_CLOSE int fd = strcmp(path, "-") == 0 ? dup(STDIN_FILENO) : open_file(path);

	read_open_file((struct history_file){.reader = reader, .path = path}, fd);
}

/* ---- Directories ---- */

/* logrotate keeps a rotated file until the compressed one beside it is whole. */
static bool is_being_compressed(const char *path)
{
	SG_AUTO_FREE char *original = sg_text("%s", path);
	char *suffix = strrchr(original, '.');

	if (!suffix || strcmp(suffix, ".gz") != 0 || suffix == original || !sg_is_digit(suffix[-1]))
		return false;
	*suffix = '\0';
	return access(original, F_OK) == 0;
}

/* Returns whether the file was still there. */
static bool read_listed(struct sg_history_reader *reader, const char *path)
{
	bool was_unfinished = is_being_compressed(path);
	SG_AUTO_CLOSE int fd = open_file(path);

	if (fd < 0 && errno == ENOENT)
		return false;
	read_open_file((struct history_file){reader, path,
	                                     .may_be_cut_short =
	                                             fd >= 0 &&
	                                             (was_unfinished || is_being_compressed(path))},
	               fd);
	return true;
}

/* Reads what is new to it until the names have stayed the same for a whole round. */
static void read_settled(struct sg_history_reader *reader, struct sg_listing (*list)(const char *),
                         const char *path)
{
	struct sg_listing listing = list(path);
	bool has_changed = true;

	for (int round = 0; has_changed && round < MOST_LISTINGS; round++) {
		uint64_t signature = listing.signature;

		has_changed = false;
		SG_EACH(file, &listing)
			has_changed |= !file->failure && !read_listed(reader, file->path);
		sg_listing_free(&listing);
		listing = list(path);
		has_changed |= listing.signature != signature;
	}
	if (has_changed)
		fail(reader, path, "its files keep being renamed");
	SG_EACH(file, &listing)
		if (file->failure)
			fail(reader, file->path, strerror(file->failure));
	sg_listing_free(&listing);
}

void sg_history_read_rotated(struct sg_history_reader *reader, const char *history)
{
	read_settled(reader, sg_listing_of_rotated, history);
}

static bool has_type(const char *path, mode_t type)
{
	struct stat status;

	return strcmp(path, "-") != 0 && stat(path, &status) == 0 &&
	       (status.st_mode & S_IFMT) == type;
}

/* The files are opened at once, as their names may soon be those of others. */
void sg_history_read_all(struct sg_history_reader *reader, char *const *paths)
{
	int ahead[MOST_OPENED_AHEAD];
	size_t count = 0, room = sg_min(MOST_OPENED_AHEAD, (uint64_t)sysconf(_SC_OPEN_MAX) / 2);

	for (; count < room && paths[count]; count++)
		ahead[count] = has_type(paths[count], S_IFREG) ? open_file(paths[count]) : -1;
	for (size_t i = 0; paths[i]; i++) {
		SG_AUTO_CLOSE int fd = i < count ? ahead[i] : -1;

		if (fd >= 0)
			read_open_file((struct history_file){.reader = reader, .path = paths[i]},
			               fd);
		else if (has_type(paths[i], S_IFDIR))
			read_settled(reader, sg_listing_of_tree, paths[i]);
		else
			sg_history_read_file(reader, paths[i]);
	}
}
