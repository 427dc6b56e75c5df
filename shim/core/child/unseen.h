/*
 * Marks the job's record when a child starts where its GPU use cannot be seen. Nothing here
 * allocates or takes a lock, and nothing is done in a job without GPUs. Both change errno.
 */
#pragma once

void sg_unseen_child(const char *marker, const char *program, const char *reason);

/* For a process that is about to lose sight of the ledgers' paths. */
void sg_unseen_map_ledgers(const char *marker);
