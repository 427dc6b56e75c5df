/* Finds the vendors' libraries in the loader's list, and binds each one once. */
#pragma once

#include "hook/library.h"

/* Counts loads and unloads. */
uint64_t sg_libraries_generation(void);
bool sg_libraries_are_scanned(uint64_t generation);

/* Whether no scan is needed. Only for when the loader is calling; the first time, as it starts. */
bool sg_libraries_are_only_plain(void);

/*
 * Binds what has loaded since the last scan. Every object must be relocated: with a `generation`
 * other than 0, it does nothing and is false if the loader has moved on from that one.
 */
bool sg_libraries_scan(const struct sg_hook_callbacks *callbacks, uint64_t generation);

/* Reports a vendor library that came from dlmopen, which no scan sees. */
void sg_libraries_check_handle(const struct sg_hook_callbacks *callbacks, void *handle);
