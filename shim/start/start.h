/* Starts the shim in a process, and joins the hooks to the job and the trace. */
#pragma once

#include "hook/library.h"

/* Enters the job, once. Returns whether this process is in one, or is traced. */
bool sg_start(void);

extern const struct sg_hook_callbacks sg_start_callbacks __attribute__((visibility("hidden")));
