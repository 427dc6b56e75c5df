/*
 * A job's status file: the figures of its private ledger, in a file beside it that all users can
 * read. It has a heartbeat and a sum, and no lock, because any reader could lock its owner out.
 */
#ifndef SG_STATE_STATUS_FILE_H
#define SG_STATE_STATUS_FILE_H

#include "core/state/ledger_file.h"

#define SG_STATUS_FILE_SUFFIX ".notice"

/* Where the status file of that ledger lies. False if the path is too long. */
bool sg_status_file_path(const char *ledger_path, uint64_t run, char path[PATH_MAX]);

/*
 * Leaves out the memory of `leaving_record`, which may be SG_UNKNOWN. A job with no GPU has no
 * notice, and a failure costs only the status file. Keeps errno.
 */
void sg_status_file_post(const char *ledger_path, struct sg_ledger *ledger, int leaving_record,
                         bool is_heartbeat);

/* Whether a heartbeat is due. Only one of the job's processes is told so each second. */
bool sg_status_file_take_heartbeat(struct sg_ledger *ledger);

/* What a status file tells of the ledger. False if it is damaged, torn or of another version. */
bool sg_status_file_read(const char *path, struct sg_ledger_copy *copy);

#endif
