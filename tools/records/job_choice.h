/* Decides which job an id means, among the records that it fits. */
#pragma once

#include "records/jobs.h"

/* Visits the records of that job. If the id fits several jobs, it says so and visits none. */
void sg_job_choose(struct sg_jobs *jobs, const struct sg_lines *fitting, sg_jobs_visit_fn *visit,
                   void *context);
