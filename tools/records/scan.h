/* Walks the state directories, in which any user may have left anything. */
#ifndef SG_TOOLS_RECORDS_SCAN_H
#define SG_TOOLS_RECORDS_SCAN_H

#include "records/ledger_copy.h"
#include "records/runs.h"

/* Set the first six; the rest starts as zeros. */
struct sg_scan {
	/* `path` is the ledger's, or the status file's where that is all there is to read. */
	void (*visit)(void *context, const char *path, struct sg_ledger_copy *copy,
	              bool is_status_file);

	/* For each entry that tells of no job, such as a peer directory or a damaged file. May be
	 * NULL. */
	void (*visit_other)(void *context, const char *path, bool is_damaged_ledger);
	void *context;
	bool with_status_files, is_quiet; /* as in jobs.h */
	bool skips_node;                  /* only this user's own directories */

	struct sg_runs seen; /* for the caller to free */
	size_t unreadable;
	bool has_failed;
};

void sg_scan_state(struct sg_scan *scan);

uint64_t sg_scan_key(const struct sg_ledger_copy *copy);

/*
 * Whether that ledger was deleted or damaged, and not just out of this user's or version's reach.
 */
bool sg_scan_is_lost(const char *ledger_path, uint64_t key);

#endif
