/* Moves ended jobs from the state directories into the history, and saves live jobs' totals. */
#ifndef SG_TOOLS_COLLECT_H
#define SG_TOOLS_COLLECT_H

#include "core/base/error.h"

/*
 * What `slotgpu collect` does, but it prints nothing, and leaves the work to a `collect` that is
 * already at it. Only root can collect other users' jobs.
 */
bool sg_collect_quietly(struct sg_error *error);

#endif
