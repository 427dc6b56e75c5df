/* The loader's cache, and the configuration that ldconfig builds it from. */
#pragma once

#include "elf/root.h"
#include "util/array.h"

/* Adds the paths that the bytes of an ld.so.cache list for a soname, in the cache's order. */
void sg_cache_look_up(const char *cache, size_t size, const char *soname, struct sg_strings *paths);

/* Adds the directories of /etc/ld.so.conf and of the files that it includes. */
void sg_cache_configured(const struct sg_root *root, struct sg_strings *directories);
