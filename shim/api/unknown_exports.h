/*
 * Watches the functions of a newer vendor library whose names suggest that they need a hook. The
 * record is degraded only when the program calls one, since most never do. cudart is not watched,
 * as it goes through libcuda. Nor is OpenCL, whose loader has only the standard's functions.
 */
#pragma once

#include "hook/library.h"

/* Call it after the library's own hooks are bound. False if there are too many to watch. */
bool sg_watch_unknown_exports(struct sg_library *library, struct sg_binder *binder);
