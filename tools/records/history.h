/* The history's files: where they are, and appending to them. */
#pragma once

#include <limits.h>

#include "core/base/error.h"

#define SG_NODE_HISTORY_DIRECTORY "/var/lib/slotgpu"
#define SG_NODE_HISTORY SG_NODE_HISTORY_DIRECTORY "/usage.jsonl"

/* The file that this user's `collect` writes. */
bool sg_history_path(char path[PATH_MAX], struct sg_error *error);

/* A hidden file beside the history, which neither logrotate nor a shell's `*` will match. */
bool sg_history_companion(const char *history, const char *suffix, char path[PATH_MAX]);

/* Held open by one `collect` at a time. */
struct sg_history {
	char path[PATH_MAX];
	int lock, fd;
};

/* Without `waits`, fails with EWOULDBLOCK while another has it. Close it whatever the result. */
bool sg_history_open(struct sg_history *history, bool waits, struct sg_error *error);
void sg_history_close(struct sg_history *history);

/* Whether its name has passed to another file since it was opened. */
bool sg_history_was_rotated(const struct sg_history *history);

/* The lines are on the disk when it returns true, and the file is as it was when it does not. */
bool sg_history_append(struct sg_history *history, const char *lines, struct sg_error *error);
