/* The ids by which people name a job. */
#pragma once

#include "records/row.h"

#define SG_SHORT_ID_SIZE 32

/* 812.0 of HTCondor's HOST#812.0#TIME, or "" for any other id. */
void sg_condor_short_id(const char *job, char id[SG_SHORT_ID_SIZE]);

/* What `condor_q` or `squeue` prints, or else the full id. It may be kept in `room`. */
const char *sg_row_short_id(const struct sg_row *row, char room[SG_SHORT_ID_SIZE]);

enum sg_fit {
	SG_NO_FIT,
	SG_FITS_GROUP, /* the number of its cluster or array */
	SG_FITS_SHORT,
	SG_FITS_FULL, /* or its run */
};

/* `told` is the short id that Slurm has told, or "". */
enum sg_fit sg_job_id_fit(const char *typed, const char *job, const char *told, const char *run);
