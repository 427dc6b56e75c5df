#include "util/output_file.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "core/base/system.h"
#include "core/base/text.h"

#define DRAFT_SIZE (PATH_MAX + 8)

static bool fail(const char *path, struct sg_error *error)
{
	return SG_FAIL(error, "cannot write %s: %s", path, strerror(errno));
}

/* The descriptor that a name such as /dev/stdout stands for, or -1. */
static int descriptor_named(const char *name)
{
	int fd;

	if (strcmp(name, "/dev/stdout") == 0)
		return STDOUT_FILENO;
	if (strcmp(name, "/dev/stderr") == 0)
		return STDERR_FILENO;
	return sg_parse_int(sg_skip_prefix(name, "/dev/fd/")
	                            ?: sg_skip_prefix(name, "/proc/self/fd/"),
	                    &fd)
	               ? fd
	               : -1;
}

static int open_draft(const struct sg_output_file *file, char draft[DRAFT_SIZE])
{
	sg_format(draft, DRAFT_SIZE, "%s.XXXXXX", file->path);
	return mkostemp(draft, O_CLOEXEC);
}

bool sg_write_all(int fd, const char *text)
{
	for (size_t left = strlen(text); left;) {
		ssize_t written = write(fd, text, left);

		if (written < 0 && errno != EINTR)
			return false;
		if (written > 0) {
			text += written;
			left -= (size_t)written;
		}
	}
	return true;
}

bool sg_append_lines(int fd, const char *lines)
{
	off_t size = lseek(fd, 0, SEEK_END);
	char last = '\n';

	/* A line that a killed writer tore must not spoil the next. */
	if (size > 0 && pread(fd, &last, 1, size - 1) < 0)
		return false;
	if (sg_write_all(fd, last == '\n' ? "" : "\n") && sg_write_all(fd, lines) && fsync(fd) == 0)
		return true;

	SG_KEEP_ERRNO;

	(void)!ftruncate(fd, size); /* if that fails too, readers skip the torn line */
	return false;
}

mode_t sg_output_file_usual_mode(void)
{
	mode_t mask = umask(0);

	umask(mask);
	return 0666 & ~mask;
}

bool sg_output_file_open(struct sg_output_file *file, const char *name, struct sg_error *error)
{
	int named = descriptor_named(name);
	char draft[DRAFT_SIZE];
	struct stat status;

	*file = (struct sg_output_file){.name = name, .stream = -1};
	if (named >= 0 || !*name || (stat(name, &status) == 0 && !S_ISREG(status.st_mode))) {
		/* A descriptor is copied, not opened again, so that it keeps its offset. */
		file->stream = named >= 0 ? fcntl(named, F_DUPFD_CLOEXEC, STDERR_FILENO + 1)
		                          : open(name, O_WRONLY | O_CLOEXEC | O_NOCTTY);
		return file->stream >= 0 || fail(name, error);
	}
	if (!realpath(name, file->path))
		SG_COPY(file->path, name);

	SG_AUTO_CLOSE int fd = open_draft(file, draft);

	return (fd >= 0 && unlink(draft) == 0) || fail(name, error);
}

static bool take_attributes(int fd, const char *path, mode_t mode)
{
	struct stat old;

	if (stat(path, &old) != 0)
		return fchmod(fd, mode) == 0;

	/* Only root can give a file away. For others it becomes their own. */
	return (fchown(fd, old.st_uid, old.st_gid) == 0 || errno == EPERM || errno == EINVAL) &&
	       fchmod(fd, old.st_mode & 0777) == 0;
}

bool sg_output_file_write(struct sg_output_file *file, const char *text, mode_t mode,
                          struct sg_error *error)
{
	char draft[DRAFT_SIZE];
	SG_AUTO_CLOSE int fd = file->stream >= 0 ? file->stream : open_draft(file, draft);

	if (fd < 0 || file->stream >= 0)
		return (fd >= 0 && sg_write_all(fd, text)) || fail(file->name, error);
	if (take_attributes(fd, file->path, mode) && sg_write_all(fd, text) && fsync(fd) == 0 &&
	    rename(draft, file->path) == 0)
		return true;
	fail(file->name, error);
	unlink(draft);
	return false;
}
