/* Keeps a running job's GPU use in its ad. docs/htcondor.md lists the attributes. */
#pragma once

#include "records/job_ad.h"

/* A job that is killed outright loses at most this much. */
#define SG_REPORT_PERIOD_S 2

struct sg_reporter {
	struct sg_chirp {
		char host[64], port[8], cookie[128];
		int socket;
	} chirp;
	double earlier_seconds; /* of the job's earlier runs */
	char resources[512];    /* the rows of the user log, with ours added; or "" */
	bool has_told_rows;

	/* The job's seconds at two earlier times. Its recent use counts from the older. */
	struct sg_reading {
		uint64_t at_ns;
		double seconds;
	} older, newer;
};

/*
 * Reads what the starter left. Call it before the job starts, which may delete those files. False
 * if nothing can be reported.
 */
bool sg_reporter_open(struct sg_reporter *reporter);

void sg_reporter_send(struct sg_reporter *reporter, const struct sg_job_ad *ad);
