/* The directories that hold jobs' ledgers. */
#pragma once

#include <fcntl.h>
#include <limits.h>
#include <stddef.h>
#include <stdint.h>

#include "core/base/error.h"

/* Never blocks on a FIFO or a lease, and never follows a link that another user has left. */
#define SG_SHARED_FILE_FLAGS (O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY)

#define SG_STATE_VARIABLE "SLOTGPU_STATE_DIR"

/* In order of preference: the node's directory, its spare on a disk, then two of the user's own. */
enum sg_state_place {
	SG_STATE_NODE,
	SG_STATE_SPARE,
	SG_STATE_RUNTIME,
	SG_STATE_TEMPORARY,
	SG_STATE_PLACE_COUNT
};

static inline bool sg_state_is_shared(enum sg_state_place place)
{
	return place < SG_STATE_RUNTIME;
}

/* Writes the absolute path. False if `env` gives no such place. */
bool sg_state_path(enum sg_state_place place, char *const *env, char path[PATH_MAX]);

/* Makes the directory if it is missing. One of the user's own must belong to the user. */
bool sg_state_prepare(enum sg_state_place place, const char *path, struct sg_error *error);

/* What follows the last slash. */
const char *sg_last_name(const char *path);

/* Whether that is a directory of this user's, and no link to one. */
bool sg_state_is_own(const char *path);

/*
 * Writes a small file that all users can read, making it if need be. False and errno on failure:
 * EEXIST if the name stands for anything but a file of this user's with no other name.
 */
bool sg_state_publish(int directory, const char *name, const void *bytes, size_t size);

/* A checksum for such files, which have no lock and may be read torn. `size` is a multiple of 8. */
uint64_t sg_state_sum(const void *bytes, size_t size);
