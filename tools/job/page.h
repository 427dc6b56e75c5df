/* What `slotgpu job` prints for one run of a job on one node. */
#pragma once

#include "records/row.h"

void sg_job_print_page(const struct sg_row *row);
void sg_job_print_json(const struct sg_row *row);
