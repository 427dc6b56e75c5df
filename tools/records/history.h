/* The history's files: where they are, and reading and appending their lines. */
#pragma once

#include <limits.h>

#include "records/key_set.h"
#include "records/row.h"

#define SG_NODE_HISTORY_DIRECTORY "/var/lib/slotgpu"
#define SG_NODE_HISTORY SG_NODE_HISTORY_DIRECTORY "/usage.jsonl"

/* The file that this user's `collect` writes. */
bool sg_history_path(char path[PATH_MAX], struct sg_error *error);

/* A hidden file beside the history, which neither logrotate nor a shell's `*` will match. */
bool sg_history_companion(const char *history, const char *suffix, char path[PATH_MAX]);

/* Set the first three; the rest starts as zeros. */
struct sg_history_reader {
	void (*visit)(struct sg_row *row, void *context);
	void *context;
	bool is_quiet;
	bool has_failed;         /* a file could not be read */
	struct sg_key_set files; /* none is read twice */
};

/* A file, which gzip may have compressed; "-"; or a directory, for every *.jsonl* below it. */
void sg_history_read(struct sg_history_reader *reader, const char *path);

/* The history and what logrotate has made of it, oldest first. It need not exist. */
void sg_history_read_rotated(struct sg_history_reader *reader, const char *history);

/* Held open by one `collect` at a time. */
struct sg_history {
	char path[PATH_MAX];
	int lock, fd;
};

/* Without `waits`, fails with EWOULDBLOCK while another has it. Close it whatever the result. */
bool sg_history_open(struct sg_history *history, bool waits, struct sg_error *error);
void sg_history_close(struct sg_history *history);

/* The lines are on the disk when it returns true, and the file is as it was when it does not. */
bool sg_history_append(struct sg_history *history, const char *lines, struct sg_error *error);
