/* Walks the state directories, in which any user may have left anything. */
#pragma once

#include "records/key_set.h"
#include "records/ledger_copy.h"

#define SG_NO_LEDGER_MESSAGE "the job's ledger was deleted or damaged"

/* Set the first six; the rest starts as zeros. */
struct sg_scan {
	/* `path` is the ledger's, or the status file's if the ledger cannot be read. */
	void (*visit)(void *context, const char *path, struct sg_ledger_copy *copy,
	              bool is_status_file);

	/* For what is no job's, such as a peer directory or a damaged file. May be NULL. */
	void (*visit_other)(void *context, const char *path, bool is_damaged_ledger);
	void *context;
	bool with_status_files, is_quiet; /* as in jobs.h */
	bool skips_node;                  /* only this user's own directories */

	struct sg_key_set seen; /* for the caller to free */
	uid_t acting_as;        /* during a visit: with whose rights the files are being used */
	size_t unreadable;
	bool has_failed;
};

void sg_scan_state(struct sg_scan *scan);

uint64_t sg_scan_key(const struct sg_ledger_copy *copy);

/* Whether that ledger was deleted or damaged. One that this user or version cannot read is not. */
bool sg_scan_is_lost(const char *ledger_path, uint64_t key);
