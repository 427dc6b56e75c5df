/*
 * The running totals of live jobs, saved beside the history in case of a reboot. Each line is a
 * record with one more field, `ledger`: the path of its ledger or status file.
 */
#pragma once

#include "records/history_lines.h"
#include "records/key_set.h"

/*
 * Adds the saved jobs that are not among `seen`. One whose state is lost goes to `lost`, as a
 * degraded record that ended when it was saved. The others go to `running`, with `ledger_path`.
 */
void sg_saved_read(const char *history, const struct sg_key_set *seen, struct sg_lines *lost,
                   struct sg_lines *running);

/* Replaces them in one step. Each line has a `ledger_path` or a `status_path`. */
bool sg_saved_write(const char *history, const struct sg_lines *running, struct sg_error *error);
