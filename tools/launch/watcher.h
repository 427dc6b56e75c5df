/*
 * Notes in a ledger when this process ends, even if it is killed or has become another program, and
 * until then keeps the job's status file fresh.
 */
#pragma once

#include <stdbool.h>

/* Called in the watcher every few seconds, and when a process that used a GPU ends. */
struct sg_observer {
	void (*notify)(void *context); /* may open the ledger only for reading */
	void *context;
};

/*
 * Leaves behind a process that is not our child, holds none of our descriptors, and ends with us.
 * Where that cannot be done it is false, and the job's end is when it was last seen. `observer` may
 * be NULL.
 */
bool sg_watcher_start(const char *ledger_path, const struct sg_observer *observer);
