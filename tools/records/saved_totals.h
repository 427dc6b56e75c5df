/*
 * The running totals of live jobs, saved beside the history in case of a reboot. Each line is a
 * record with one more field, `ledger`: the path of its ledger or status file.
 */
#pragma once

#include "core/base/text.h"
#include "records/history_lines.h"
#include "records/key_set.h"

/* The files that were read. Set `history`; the rest starts as zeros. */
struct sg_saved {
	const char *history;
	struct sg_saved_file {
		char *path;
		struct sg_buffer kept; /* other nodes' lines */
		bool is_own, is_draft, has_changed;
	} * at;
	size_t count;
};

/*
 * Adds this node's saved jobs that are not among `seen`. One whose state is lost goes to `lost`,
 * and unless it had ended, it is degraded and ends when it was saved. The others go to `running`,
 * with `ledger_path`.
 */
void sg_saved_read(struct sg_saved *saved, const struct sg_key_set *seen, struct sg_lines *lost,
                   struct sg_lines *running);

/*
 * Replaces what was read, and removes what a killed writer left, so hold the history's lock. Each
 * line has a `ledger_path` or a `status_path`.
 */
bool sg_saved_write(struct sg_saved *saved, const struct sg_lines *running, struct sg_error *error);
void sg_saved_free(struct sg_saved *saved);

/* Whether the record says that it was made from saved totals. */
bool sg_saved_is_lost(const struct sg_row *row);
