/* What `top` knows: the node's cards, and each running job's recent use of each. */
#pragma once

#include "core/base/hash.h"
#include "core/gpu/gpu.h"
#include "core/state/ledger.h"
#include "records/health.h"
#include "util/array.h"

#define SG_TOP_HISTORY 60

/* One job on one card. A figure that is not known is NaN. */
struct sg_job_row {
	uint64_t key;
	char id[SG_JOB_ID_SIZE], user[SG_USER_SIZE], slot[SG_SLOT_NAME_SIZE];
	bool is_nested, is_degraded, is_present;
	bool is_backfill, is_paused;
	bool is_hidden; /* it is not of the users that were asked for */
	char unparkable[64], command[128];
	double pid, refusals;
	double idle_seconds, paused_seconds, parked_seconds, parked_bytes;
	int card; /* a position in the model's `cards` */
	double wall_seconds, gpu_seconds, held_back_seconds, share, memory_bytes, limit_bytes;
	double use; /* from 0 to 1: since the last sample, or at first since its start */
	double history[SG_TOP_HISTORY]; /* of `use`, the newest first */
	int history_count;
	UT_hash_handle hh;
};

/* Set the first; the rest starts as zeros. */
struct sg_top {
	struct sg_strings users;   /* whose jobs are shown; all, if it is empty */
	struct sg_card_list cards; /* the node's, and then any other that a running job has */
	size_t node_card_count;
	uint64_t surveyed_ns;
	struct sg_job_row *job_rows;
	bool has_failed;
};

void sg_top_sample(struct sg_top *top);
void sg_top_free(struct sg_top *top);
