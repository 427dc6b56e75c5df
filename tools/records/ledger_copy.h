/* Reads a job's ledger or its status file, which may be anybody's. Maps no file. */
#pragma once

#include "core/state/ledger_file.h"

/*
 * A copy of a ledger that may be anybody's. Every text in it is terminated, it has no free entry,
 * and only live processes hold memory. The kernel vouches for the owner and the group alone.
 */
struct sg_ledger_copy {
	struct sg_ledger *ledger; /* for the caller to free */
	uid_t owner;
	gid_t group;
	bool has_ended;
	bool has_processes; /* a job that its scheduler holds may have none */
	uint64_t active_ns; /* when one of them last wrote to the ledger */
};

/* Sets errno too. */
bool sg_ledger_read(const char *path, struct sg_ledger_copy *copy, struct sg_error *error);

/*
 * Marks the ledger of an ended job, so that nobody enters it again, and renews the copy. If the job
 * turns out to have gone on, the ledger stays open and the copy says so.
 */
bool sg_ledger_close(const char *path, struct sg_ledger_copy *copy, struct sg_error *error);

/*
 * Ends a job with steps, in its ledger and in the copy, at the time since 1970 that its scheduler
 * gives. With 0, it ends at the time in the copy. The ledger gets the copy's message too.
 */
bool sg_ledger_release(const char *path, struct sg_ledger_copy *copy, uint64_t end_seconds);

/* What a status file tells of the ledger. False if it is damaged, torn or of another version. */
bool sg_status_file_read(const char *path, struct sg_ledger_copy *copy);

/* Ends each text within its array. */
void sg_ledger_terminate_texts(struct sg_ledger *ledger);

/* NULL if there is none. */
const char *sg_ledger_first_message(const struct sg_ledger *ledger);

/* False if there is none. */
bool sg_ledger_last_refusal(const struct sg_ledger *ledger, union sg_refusal *refusal);
