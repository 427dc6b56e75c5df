/*
 * Watches the functions of a newer vendor library that look as if they needed a hook. The record is
 * degraded only when the program calls one, since most never do. cudart needs no
 * watching, as it goes through libcuda, and nor does OpenCL, whose loader has only the standard.
 */
#ifndef SG_API_UNKNOWN_EXPORTS_H
#define SG_API_UNKNOWN_EXPORTS_H

#include "hook/library.h"

/* Call it after the library's own hooks are bound. False if there are too many to watch. */
bool sg_watch_unknown_exports(struct sg_library *library, struct sg_binder *binder);

#endif
