/*
 * What a record says of a job: what held it up, and what it needed. `job`, `doctor --job`, `usage`
 * and `report` all go by this. docs/job.md has the rules.
 */
#pragma once

#include "records/row.h"

/* Each has its id in `job --json`. */
/* clang-format off */
#define SG_CAUSES(CAUSE) \
	CAUSE(NO_GPU, "no-gpu") CAUSE(UNUSED, "unused") CAUSE(UNTOUCHED, "untouched") \
	CAUSE(OWN_CAP, "cap") CAUSE(CARD_TOO_SMALL, "card-too-small") \
	CAUSE(CARD_FULL, "card-full") CAUSE(NO_MEMORY, "out-of-memory") CAUSE(OWN_LIMIT, "limit") \
	CAUSE(NEIGHBOUR, "neighbour") CAUSE(HELD_BACK, "held-back") CAUSE(PAUSED, "paused") \
	CAUSE(IDLE, "idle") CAUSE(PREALLOCATION, "preallocation") CAUSE(STRAYED, "strayed") \
	CAUSE(BAD_INDEX, "bad-index") CAUSE(UNMEASURED, "unmeasured") CAUSE(DEGRADED, "degraded")
/* clang-format on */

#define SG_CAUSE_CONSTANT(name, id) SG_CAUSE_##name,
enum sg_cause { SG_CAUSES(SG_CAUSE_CONSTANT) SG_CAUSE_COUNT };

#define SG_CAUSE(name) (1u << SG_CAUSE_##name)
#define SG_REAL_SHORTAGES (SG_CAUSE(CARD_TOO_SMALL) | SG_CAUSE(CARD_FULL) | SG_CAUSE(NO_MEMORY))
#define SG_SHORTAGES (SG_CAUSE(OWN_CAP) | SG_REAL_SHORTAGES)
#define SG_SLOWDOWNS (SG_CAUSE(OWN_LIMIT) | SG_CAUSE(NEIGHBOUR) | SG_CAUSE(HELD_BACK))

struct sg_analysis {
	const struct sg_row *row;
	unsigned causes;                               /* SG_CAUSE(name) for each */
	const struct sg_row_gpu *gpus[SG_CAUSE_COUNT]; /* where it shows most, or NULL */

	int given, touched; /* cards of its slot */
	bool is_observed, is_backfill;
	double busiest_seconds; /* on any one card */

	/* The largest over the cards of its slot that it touched. A size that is not known is 0. */
	double share, card_bytes, peak_bytes;
	double demand; /* the part of its time in which it had work for the card, done or waiting */
};

/* The row must last as long as the analysis. */
struct sg_analysis sg_analyse(const struct sg_row *row);

/* Whether it did without the card. Some frameworks put a context or a pool on each that they see.
 */
bool sg_analysis_is_spare(const struct sg_analysis *analysis, const struct sg_row_gpu *gpu);

/* Under `observe`: whether it used or asked for a GPU that enforcing would have hidden. */
bool sg_analysis_has_strayed(const struct sg_analysis *analysis);

/* Whether an allocation really failed, as one over the cap does not under `observe`. */
bool sg_analysis_was_refused(const struct sg_analysis *analysis);

/* The memory that would do next time, and the part of a card that would, both with room to spare.
 */
double sg_analysis_needed_bytes(const struct sg_analysis *analysis);
double sg_analysis_needed_part(const struct sg_analysis *analysis);

/* Whether all is known that a smaller request must hold, and nothing speaks against one. */
bool sg_analysis_may_shrink(const struct sg_analysis *analysis);

/* The least of an eighth, a quarter, half or all of a card that holds that part. */
double sg_usual_share(double part);
