/* Finds the shim and puts it into a command's LD_PRELOAD. */
#pragma once

#include <limits.h>

#include "core/base/error.h"

/* Looks for a file of lib/slotgpu beside the command and in its prefix. */
bool sg_find_installed(const char *name, char path[PATH_MAX], struct sg_error *error);

/* Finds the shim so, and checks that the loader could use it. */
bool sg_preload_find(char path[PATH_MAX], struct sg_error *error);

/* Finds one of the files that are installed with the shim. */
bool sg_preload_find_beside(const char *name, char path[PATH_MAX], struct sg_error *error);

/* LD_PRELOAD with the shim put first, unless a copy is there already. The caller frees it. */
char *sg_preload_list(const char *path);

/* Sets LD_PRELOAD to that. */
void sg_preload_add(const char *path);
