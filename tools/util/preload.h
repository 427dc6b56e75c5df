/* Finds the shim and puts it into a command's LD_PRELOAD. */
#ifndef SG_TOOLS_UTIL_PRELOAD_H
#define SG_TOOLS_UTIL_PRELOAD_H

#include <limits.h>

#include "core/base/error.h"

/* Looks beside this program and in its prefix, and checks that the loader could use the file. */
bool sg_preload_find(char path[PATH_MAX], struct sg_error *error);

/* Finds one of the files that are installed with the shim. */
bool sg_preload_find_beside(const char *name, char path[PATH_MAX], struct sg_error *error);

/* This process's LD_PRELOAD with the shim first, unless a copy is there already. The caller frees
 * it. */
char *sg_preload_list(const char *path);

/* Sets LD_PRELOAD to that. */
void sg_preload_add(const char *path);

#endif
