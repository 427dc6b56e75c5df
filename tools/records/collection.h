/* Moves ended jobs from the state directories into the history, and saves live jobs' totals. */
#pragma once

#include "core/base/error.h"

#define SG_DEFAULT_PAUSE_SECONDS 3600

/*
 * A Slurm job counts as over once it has had no step for `pause_seconds`. With `is_quiet` it prints
 * nothing, and does not wait for another collection that is under way. Only root can collect other
 * users' jobs.
 */
bool sg_collect(double pause_seconds, bool is_quiet, struct sg_error *error);
