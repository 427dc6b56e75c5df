/* This process's place in its job. */
#ifndef SG_JOB_JOB_H
#define SG_JOB_JOB_H

#include "core/setup/marker.h"

/* Whether this process is in a job. */
bool sg_job_exists(void);

/* The job's slot and policy. Only for wrappers, which exist only inside a job. */
const struct sg_marker *sg_job(void);

/* False under `mode = observe`, where the program must see no change. */
bool sg_job_enforces(void);

/* For messages: the slot's name, or "this job". */
const char *sg_job_title(void);

#endif
