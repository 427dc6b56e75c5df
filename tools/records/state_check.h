/* Whether a job that starts now could keep its ledger in the node's state directory. */
#pragma once

#include "core/base/error.h"

/*
 * Root and a scheduler's account get the answer for the users whose jobs they start, and anybody
 * else for themselves. It makes no file. On failure errno is ENOSPC if the directory is full.
 */
bool sg_state_check(struct sg_error *error);
