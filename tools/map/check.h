/* slotgpu map --check: whether a map, and the policy beside it, will work on this node. */
#pragma once

#include "core/setup/slot.h"
#include "query/runtime_query.h"
#include "util/array.h"

/* Gives a site its GPUs. Unless the list has every MIG instance, the map adds what it recorded. */
void sg_map_set_node(struct sg_site *site, const struct sg_gpus *node, bool is_complete);

/* Adds a sentence for each slot that cannot work and each card that is gone. */
void sg_map_verify(const struct sg_site *site, const struct sg_runtime_query *query,
                   struct sg_strings *problems);

/* Prints what each slot resolves to, and every problem. Returns the exit status. */
int sg_map_check(const char *path);
