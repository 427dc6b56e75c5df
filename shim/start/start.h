/* Starts the shim in a process, and joins the hooks to the job and the trace. */
#ifndef SG_START_START_H
#define SG_START_START_H

#include "hook/library.h"

/* Enters the job, once. Returns whether this process is in one, or is traced. */
bool sg_start(void);

extern const struct sg_hook_callbacks sg_start_callbacks __attribute__((visibility("hidden")));

#endif
