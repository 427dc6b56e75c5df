/* Tells the job's processes from its neighbours', for the vendors' lists of a card's processes. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/*
 * False only if the pid, as a driver gives it, is surely no running process of this job or of a job
 * inside it. From inside a pid namespace, a host's pid cannot be told. Keeps errno.
 */
bool sg_job_may_have_process(uint32_t pid);

/* The same for a list of the past, in which a process that is gone cannot be told either. */
bool sg_job_may_have_had_process(uint32_t pid);

/* The same for a process that is known only by its start, on the real-time clock. */
bool sg_job_may_have_started(uint64_t start_ns);
