/* Writes a result file so that a reader sees the old one or the new one, never a part. */
#pragma once

#include <limits.h>
#include <sys/types.h>

#include "core/base/error.h"

/* The mode of a file that every user's jobs or commands read, whatever the admin's umask. */
#define SG_EVERYONE_READS 0644

/* The mode that the umask gives any other new file. */
mode_t sg_output_file_usual_mode(void);

struct sg_output_file {
	const char *name;
	char path[PATH_MAX];
	int stream; /* of a pipe or a device, such as /dev/stdout; else -1 */
};

/* Fails if the file could not be written now. Changes nothing yet. */
bool sg_output_file_open(struct sg_output_file *file, const char *name, struct sg_error *error);

/* A file that exists keeps its mode, its owner and its symbolic links. A new one gets `mode`. */
bool sg_output_file_write(struct sg_output_file *file, const char *text, mode_t mode,
                          struct sg_error *error);

/* Goes on after a short or interrupted write. False and errno on failure. */
bool sg_write_all(int fd, const char *text);

/* Appends and syncs. On failure it takes back what it wrote, and sets errno. */
bool sg_append_lines(int fd, const char *lines);
