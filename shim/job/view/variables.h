/* This process's own visibility variables, applied to the slot. */
#pragma once

#include "core/gpu/visibility.h"

/*
 * Applies the job's own variables, as they are now, to `gpus`: the slot's, or an empty list.
 * Hands entries that lie outside to the guard.
 */
void sg_view_resolve(const struct sg_gpus *gpus, enum sg_reader reader, struct sg_visible *visible);

/*
 * What NVML or an SMI library has to list, as places among the `count` cards that it finds of the
 * slot. That is each of them, once. But frameworks apply the job's variable to this list by
 * themselves. So where the program has set one that is folded or copied, the list is as long as
 * that needs, and each number in it leads to the GPU that the runtime takes it for.
 */
void sg_view_listing(enum sg_vendor vendor, int count, struct sg_pick *listing);

/*
 * A runtime may keep the pointer that getenv gave it, so no value is ever freed, and equal ones are
 * kept once. NULL if `given` is NULL or memory ran out.
 */
char *sg_view_keep_for_ever(const char *given);
