/* A job's GPU use as the figures of its HTCondor ad. */
#pragma once

#include <jansson.h>
#include <stdbool.h>
#include <stdint.h>

struct sg_job_ad {
	bool is_measured;  /* false if a GPU's time could not be; the next two are then too low */
	double seconds;    /* GPUsSeconds: summed over the job's GPUs */
	double average;    /* GPUsAverageUsage: busy GPUs on average, so 2 at most for two cards */
	uint64_t peak_mib; /* GPUsMemoryUsage: the highest peak on one GPU */

	/* Only from a record. */
	double share;     /* the cards that it holds: 0.25 for a quarter of one */
	uint64_t cap_mib; /* the highest cap on one GPU, or 0 */
	bool is_backfill;
	double idle_seconds; /* since its last work on any GPU, if `is_measured` */
	double paused_seconds, parked_seconds; /* the longest on one GPU */
};

#define SG_EMPTY_JOB_AD ((struct sg_job_ad){.is_measured = true})

/* `gpu_seconds` is NaN if it was not measured. */
void sg_job_ad_add_gpu(struct sg_job_ad *ad, double wall_seconds, double gpu_seconds,
                       double peak_bytes);

/* Takes the JSON of record.h. */
struct sg_job_ad sg_job_ad_from_record(const json_t *record);
