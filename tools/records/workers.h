/*
 * Finds processes that have outlived the one that started their job, by the marker that they carry.
 */
#pragma once

#include <sys/types.h>

#include "core/state/ledger.h"

/* Whether a process of `owner` still belongs to the ledger's job. */
bool sg_has_worker(const struct sg_ledger *ledger, uid_t owner);
