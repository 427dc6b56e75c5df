/* A record's line as a struct, which is several times faster to make than JSON objects. */
#pragma once

#include <jansson.h>
#include <stdint.h>

#include "core/base/error.h"

/* What record.h writes, in its order: the job's fields, and then each GPU's. */
/* clang-format off */
#define SG_JOB_FIELDS(FIELD) \
	FIELD(version, NUMBER) FIELD(job, TEXT) FIELD(attempt, NUMBER) FIELD(parent, TEXT) \
	FIELD(host, TEXT) FIELD(slot, TEXT) FIELD(user, TEXT) FIELD(group, TEXT) \
	FIELD(uid, NUMBER) FIELD(mode, TEXT) FIELD(start, TEXT) FIELD(end, TEXT) \
	FIELD(wall_seconds, NUMBER) FIELD(guarded_calls, NUMBER) \
	FIELD(refused_allocations, NUMBER) FIELD(degraded, TRUTH) FIELD(assigned_by, TEXT) \
	FIELD(first_message, TEXT) FIELD(run, TEXT) FIELD(claimed_user, TEXT) \
	FIELD(last_refusal, TEXT) FIELD(unguarded_runtime, TRUTH) FIELD(changes, NUMBER) \
	FIELD(paused, TRUTH) FIELD(eviction_asked, TEXT) FIELD(scheduler, TEXT) \
	FIELD(short_id, TEXT) FIELD(nodes, NUMBER) FIELD(shares_per_card, NUMBER) \
	FIELD(slivers, TRUTH) FIELD(part, NUMBER) \
	FIELD(part_offset_seconds, NUMBER) FIELD(private_to, NUMBER)
#define SG_GPU_FIELDS(FIELD) \
	FIELD(id, TEXT) FIELD(pci, TEXT) FIELD(uuid, TEXT) FIELD(name, TEXT) \
	FIELD(share, NUMBER) FIELD(gpu_seconds, NUMBER) FIELD(contended_seconds, NUMBER) \
	FIELD(held_back_seconds, NUMBER) FIELD(method, TEXT) FIELD(peak_memory_bytes, NUMBER) \
	FIELD(memory_limit_bytes, NUMBER) FIELD(memory_bytes, NUMBER) FIELD(weight, NUMBER) \
	FIELD(limit, NUMBER) FIELD(class, TEXT) FIELD(idle_seconds, NUMBER) \
	FIELD(paused_seconds, NUMBER) FIELD(parked_seconds, NUMBER) FIELD(parked_bytes, NUMBER) \
	FIELD(unparkable, TEXT) FIELD(number, NUMBER) FIELD(card_memory_bytes, NUMBER) \
	FIELD(pid, NUMBER) FIELD(limit_wait_seconds, NUMBER) FIELD(neighbour_wait_seconds, NUMBER) \
	FIELD(memory_wait_seconds, NUMBER) FIELD(largest_allocation_bytes, NUMBER) \
	FIELD(preallocator, TEXT) FIELD(cap_refusals, NUMBER) FIELD(full_card_refusals, NUMBER) \
	FIELD(wanted_memory_bytes, NUMBER) FIELD(first_refusal_seconds, NUMBER) \
	FIELD(last_refusal_seconds, NUMBER) FIELD(timeline, TEXT) \
	FIELD(timeline_step_seconds, NUMBER)
/* clang-format on */

/* What is null or absent is "" or NaN. A truth is 0 or 1. Text is UTF-8. */
typedef const char *sg_row_TEXT;
typedef double sg_row_NUMBER, sg_row_TRUTH;

#define SG_ROW_MEMBER(name, kind) sg_row_##kind name;

struct sg_row_gpu {
	SG_GPU_FIELDS(SG_ROW_MEMBER)
};

/* Every field is absent. */
extern const struct sg_row_gpu sg_row_no_gpu;

/* Starts as zeros. Its contents last until the next line is parsed into it. */
struct sg_row {
	SG_JOB_FIELDS(SG_ROW_MEMBER)
	struct sg_row_gpu *gpus;
	size_t gpu_count;
	double start_time;
	const char *line; /* with no newline */

	char *texts, *own_line; /* what the fields and `line` may point into */
};

#define SG_EACH_ROW_GPU(gpu, row)                          \
	for (const struct sg_row_gpu *(gpu) = (row)->gpus; \
	     (gpu) && (gpu) < (row)->gpus + (row)->gpu_count; (gpu)++)

/* `line` is terminated, has no newline, and must last as long as the row is used. */
bool sg_row_parse(struct sg_row *row, const char *line, size_t length, struct sg_error *error);
void sg_row_free(struct sg_row *row);

/* The whole record, with fields that this version does not know. The caller releases it. */
json_t *sg_row_json(const struct sg_row *row);

/* Makes the row that of a record which sg_row_json gave, and which has been changed. */
void sg_row_replace(struct sg_row *row, const json_t *record);

/* Keeps `part` of its seconds, in its fields and its line: those from that long after its start. */
void sg_row_clip(struct sg_row *row, double part, double offset_seconds);

/* Its run's key, as in key_set.h. 0 if the record does not name its run. */
uint64_t sg_row_key(const struct sg_row *row);

/* A figure for a sum, in which one that is not known counts for nothing. */
static inline double sg_or_zero(double figure)
{
	return __builtin_isnan(figure) ? 0 : figure;
}

/* Its stable name. */
const char *sg_row_gpu_id(const struct sg_row_gpu *gpu);

/* The job's share of the card, times how long it had it. */
double sg_row_seconds_held(const struct sg_row *row, const struct sg_row_gpu *gpu);

/* What it held and did not use: 0 if it used more, and NaN if its use was not measured. */
double sg_row_seconds_wasted(const struct sg_row *row, const struct sg_row_gpu *gpu);

/* Whether the card was in the job's slot. */
bool sg_row_is_given(const struct sg_row *row, const struct sg_row_gpu *gpu);

/* Whether the job had the card and put neither work nor memory on it. */
bool sg_row_is_untouched(const struct sg_row_gpu *gpu);
