/* Mapping a ledger's file, and the kernel locks that show who is alive. */
#pragma once

#include <limits.h>
#include <sys/types.h>

#include "core/state/ledger.h"

#define SG_LEDGER_SUFFIX ".ledger"

/* Each is one byte of the file. Any number of processes lock the first two, for reading. */
enum sg_ledger_lock {
	SG_LOCK_MEMBER,       /* a process that uses a GPU, or that set the job up */
	SG_LOCK_WATCHER,      /* `run`, which will note when the job ends */
	SG_LOCK_FIRST_RECORD, /* the process that has record 0, and so on */
};

/* Maps an existing ledger. NULL on failure. */
struct sg_ledger *sg_ledger_map(const char *path, struct sg_error *error);
void sg_ledger_unmap(struct sg_ledger *ledger);

/* Returns a descriptor that holds the lock, or -1. */
int sg_ledger_lock(const char *path, enum sg_ledger_lock lock);

/* Keeps the job alive until this process and all that it forks have ended or called exec. */
void sg_ledger_hold_for_forks(const char *path);

/* A member's place in a ledger. */
struct sg_ledger_place {
	int record;     /* SG_UNKNOWN if none could be had */
	bool is_shared; /* all were taken; this one is emptied when all who share it are gone */

	/* The descriptor that holds the locks, and its file; -1 where a mapping holds them. */
	int fd;
	dev_t device;
	ino_t inode;
};

#define SG_NO_PLACE ((struct sg_ledger_place){.record = SG_UNKNOWN, .fd = -1})

/* Holds the member's lock and a record until this process ends or calls exec. */
struct sg_ledger_place sg_ledger_join(const char *path, struct sg_ledger *ledger);

/* A forked child must call this, or it may keep its parent's record alive. */
void sg_ledger_leave_to_parent(struct sg_ledger_place *place);

/* Empties the records of processes that are gone. `own_record` is known to be alive. */
void sg_ledger_reap(const char *path, struct sg_ledger *ledger, int own_record);

bool sg_ledger_holds_memory(const struct sg_ledger *ledger, int record);

/* In a mapped ledger, only the holder of the record's lock may do this. */
void sg_ledger_empty_record(struct sg_ledger *ledger, int record);

/* A descriptor, or -1 and errno: EINVAL for anything but a regular file with something in it. */
int sg_ledger_open(const char *path, int access_mode, struct stat *status);
const char *sg_ledger_open_failure(void);

/* The same for writing, with ENOENT if the file is no longer that ledger. */
int sg_ledger_open_same(const char *path, const struct sg_ledger *ledger, uid_t owner);

/* Reads and checks all but the GPUs. Sets errno as sg_ledger_check does. */
bool sg_ledger_read_head(int fd, const struct stat *status, const char *path,
                         struct sg_ledger *head, struct sg_error *error);

bool sg_ledger_is_locked(int fd, int lock);
