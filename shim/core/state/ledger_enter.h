/* Finds a job's ledger in a state directory by the job's name, or creates it there. */
#pragma once

#include "core/state/ledger_file.h"

/*
 * Maps the ledger of that run of the job in `directory`, creating it if need be, and adds this
 * process as a first process. With `may_retry`, a run that has ended is left alone and the next
 * attempt begins. Returns NULL on failure.
 */
struct sg_ledger *sg_ledger_enter(const char *directory, const struct sg_ledger_identity *identity,
                                  bool may_retry, char path[PATH_MAX], struct sg_error *error);

/*
 * Maps the ledger of this user's job that its scheduler has allocated and not yet released, or
 * returns NULL. Of several attempts it takes the latest.
 */
struct sg_ledger *sg_ledger_find_allocated(const char *directory, const char *job,
                                           char path[PATH_MAX]);
