/*
 * Notes in a job's ledgers when its first process ends, even if that is killed or has become
 * another program, and until then keeps their status files fresh.
 */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

#include "core/setup/job_setup.h"

/* Called in the watcher every second, and when a process that used a GPU ends. */
struct sg_observer {
	void (*notify)(void *context); /* may open the ledger only for reading */
	void *context;
};

/*
 * Watches the ledgers that `setup` has entered. Leaves behind a process that is not our child,
 * holds none of our descriptors, and ends with the process `first` and the workers that it leaves.
 * Where that cannot be done it is false, and the job's end is when it was last seen. `observer` may
 * be NULL.
 */
bool sg_watcher_start(const struct sg_job_setup *setup, pid_t first,
                      const struct sg_observer *observer);
