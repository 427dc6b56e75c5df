/* A request for GPUs, in the terms of the scheduler and the node that ran a job. */
#pragma once

#include "records/advice.h"

struct sg_request {
	int cards;
	double part;       /* of each */
	double bytes;      /* that this part must hold, or 0 */
	double card_bytes; /* that the whole card must have, or 0 */
};

enum sg_submitter { SG_BY_HAND, SG_BY_HTCONDOR, SG_BY_SLURM };

/* A job inside another is started by hand. */
enum sg_submitter sg_row_scheduler(const struct sg_row *row);

/* Raises the part and the bytes to the next share that the node gives. */
void sg_request_round(struct sg_request *request, const struct sg_analysis *analysis);

/* Adds the lines, and a sentence on what they cannot say. */
void sg_request_write(const struct sg_request *request, const struct sg_analysis *analysis,
                      struct sg_advice *advice);
