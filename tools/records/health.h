/* Whether the node can run GPU jobs, and which of its cards it has lost. */
#pragma once

#include "core/config/policy.h"
#include "core/setup/slot.h"
#include "query/runtime_query.h"

/* Starts as zeros. */
struct sg_health {
	struct sg_site site;
	struct sg_policy policy;
	struct sg_runtime_query query;
	struct sg_error problem; /* "" for none */
};

/* Each returns whether all is well, and else adds to the problem. */
bool sg_health_check_files(struct sg_health *health); /* what would stop every GPU job */
bool sg_health_check_state(struct sg_health *health); /* without it, jobs take no turns */

void sg_health_add_problem(struct sg_health *health, const char *text);

/* Completes the site's cards with what their driver says. Call it after the files were checked. */
void sg_health_ask_driver(struct sg_health *health);

/* NULL if it is not lost. `gpu` is one of the site's, or NULL for one that is not among them. */
const char *sg_health_why_lost(const struct sg_health *health, const struct sg_gpu *gpu);

void sg_health_free(struct sg_health *health);

/* The cards that are here, and then those that only the map remembers, which have no number. */
struct sg_card_list {
	struct sg_listed_card {
		struct sg_gpu gpu;
		const char *why_lost; /* or NULL */
		bool is_unseen;       /* from this container, nothing tells */
	} * at;
	size_t count;
};

/* Does all of the checks, and returns whether jobs can run on the cards that are left. */
bool sg_health_survey(struct sg_health *health, struct sg_card_list *cards);
