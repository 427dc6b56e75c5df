/* Slurm's lists with ranges, such as tux[03-15,20],big or /dev/nvidia[0,2-3]. */
#pragma once

#include "core/base/error.h"

/* Returns whether to go on. */
typedef bool sg_hostlist_fn(const char *name, void *context);

/* Visits the names in order. False if the list is not well formed, or has about a million names. */
bool sg_hostlist_each(const char *list, sg_hostlist_fn *visit, void *context);

bool sg_hostlist_has(const char *list, const char *name);
