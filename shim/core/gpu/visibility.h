/* A job's own visibility variables, read as each runtime reads them but relative to the slot. */
#pragma once

#include "core/gpu/gpu.h"

/* A value for each variable; NULL where it is unset. */
struct sg_variables {
	const char *value[SG_VARIABLE_COUNT];
};

/* Positions in the slot. Only a list for libcuda may hold one twice, for libcuda to refuse. */
struct sg_pick {
	int count;
	uint8_t at[SG_MAX_GPUS + 1];
};

/* The first entry of a variable that lies outside what it can choose from. */
struct sg_out_of_range {
	bool found;
	char entry[SG_UUID_SIZE];
	int choices;
};

struct sg_visible {
	struct sg_pick driver;  /* what libcuda or ROCr has to enumerate */
	struct sg_pick program; /* what the program then sees */

	/* Either may be SG_UNKNOWN. */
	int lower_variable; /* narrows the slot to `driver` */
	int upper_variable; /* narrows `driver` to `program` */

	struct sg_out_of_range out_of_range[SG_VARIABLE_COUNT];
};

/* The variables in `env` that the job set itself: those that differ from what was exported. */
void sg_visibility_own(char *const *env, const struct sg_variables *exported,
                       struct sg_variables *own);

/* With `fold`, an entry that is out of range is mapped into the slot instead of ending its list. */
void sg_visibility_resolve(const struct sg_gpus *slot, const struct sg_variables *own,
                           enum sg_reader reader, bool fold, struct sg_visible *visible);

/* Whether the variable, on its own, picks at least one GPU and none outside the slot. */
bool sg_visibility_fits(const struct sg_gpus *slot, enum sg_variable variable, const char *value);

/* Whether it picks every GPU of the slot, as a list that runs past the last one may. */
bool sg_visibility_covers(const struct sg_gpus *slot, enum sg_variable variable, const char *value);

/* Whether a runtime of the slot's GPUs reads the variable. The slot has some. */
bool sg_visibility_is_read(const struct sg_gpus *slot, enum sg_variable variable);

bool sg_is_uuid_list(const char *value);

/* The first of those variables that the job has set, or SG_UNKNOWN. */
#define SG_FIRST_SET(own, ...) sg_visibility_first_set(own, (const int[]){__VA_ARGS__, SG_UNKNOWN})
int sg_visibility_first_set(const struct sg_variables *own, const int *variables);

/* The whole slot, in order. */
void sg_pick_all(struct sg_pick *pick, int count);

/* Where a position of the slot is in the pick, or SG_UNKNOWN. */
int sg_pick_find(const struct sg_pick *pick, int position);

bool sg_pick_has_repeat(const struct sg_pick *pick);
