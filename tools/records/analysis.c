#include "records/analysis.h"

#include <math.h>
#include <string.h>

#define NOTABLE_WAIT 0.1   /* of its wall time */
#define IDLE_BELOW 0.3     /* of its share */
#define IDLE_AT_END 0.5    /* of its wall time */
#define POOL_OF_PEAK 0.5   /* what a framework's pool is at least */
#define POOL_OF_MEMORY 0.7 /* and one that is known only by its size */
#define USABLE_MEMORY 0.95 /* of a card; the driver keeps the rest */
#define MOST_CONTEXT_BYTES (1 << 30)
#define NO_WORK 0.001 /* of that on its busiest card */
#define SPARE_MEMORY 1.2
#define SPARE_TIME 1.25

static double larger(double known, double other)
{
	return other > known ? other : known;
}

struct evidence {
	struct sg_analysis analysis;
	double weights[SG_CAUSE_COUNT];
};

static void find(struct evidence *found, enum sg_cause cause, const struct sg_row_gpu *gpu,
                 double weight)
{
	if (!(found->analysis.causes >> cause & 1) || weight > found->weights[cause]) {
		found->analysis.gpus[cause] = gpu;
		found->weights[cause] = weight;
	}
	found->analysis.causes |= 1u << cause;
}

static void find_wait(struct evidence *found, enum sg_cause cause, const struct sg_row_gpu *gpu,
                      double seconds)
{
	if (seconds > NOTABLE_WAIT * found->analysis.row->wall_seconds)
		find(found, cause, gpu, seconds);
}

static void check_memory(struct evidence *found, const struct sg_row_gpu *gpu)
{
	double visible =
		gpu->memory_limit_bytes > 0 ? gpu->memory_limit_bytes : gpu->card_memory_bytes;
	double largest = gpu->largest_allocation_bytes;

	if (gpu->cap_refusals > 0 ||
	    (found->analysis.is_observed && gpu->peak_memory_bytes > gpu->memory_limit_bytes))
		find(found, SG_CAUSE_OWN_CAP, gpu, sg_or_zero(gpu->cap_refusals));
	if (gpu->full_card_refusals > 0)
		find(found,
		     gpu->wanted_memory_bytes > USABLE_MEMORY * gpu->card_memory_bytes
		             ? SG_CAUSE_CARD_TOO_SMALL
		             : SG_CAUSE_CARD_FULL,
		     gpu, gpu->full_card_refusals);
	else
		find_wait(found, SG_CAUSE_CARD_FULL, gpu, gpu->memory_wait_seconds);

	/* vLLM's pool is one allocation for each layer of the model. */
	if (strcmp(gpu->preallocator, "vLLM") == 0 ||
	    largest >= (*gpu->preallocator ? POOL_OF_PEAK * gpu->peak_memory_bytes
	                                   : POOL_OF_MEMORY * visible))
		find(found, SG_CAUSE_PREALLOCATION, gpu, largest);
}

/*
 * Returns the time for which its work waited. The first release's records do not say for what, and
 * of a wait on the card they have only the time in which others worked there too.
 */
static double check_waits(struct evidence *found, const struct sg_row_gpu *gpu)
{
	const struct sg_row *row = found->analysis.row;

	find_wait(found, SG_CAUSE_PAUSED, gpu, gpu->paused_seconds);
	if (found->analysis.is_observed && gpu->gpu_seconds > gpu->limit * row->wall_seconds)
		find(found, SG_CAUSE_OWN_LIMIT, gpu, gpu->gpu_seconds);
	if (isnan(gpu->limit_wait_seconds)) {
		double waited = larger(sg_or_zero(gpu->held_back_seconds), gpu->contended_seconds);

		find_wait(found, SG_CAUSE_HELD_BACK, gpu, waited);
		return waited;
	}
	find_wait(found, SG_CAUSE_OWN_LIMIT, gpu, gpu->limit_wait_seconds);
	find_wait(found, SG_CAUSE_NEIGHBOUR, gpu, gpu->neighbour_wait_seconds);
	return gpu->limit_wait_seconds + sg_or_zero(gpu->neighbour_wait_seconds);
}

static void check_use(struct evidence *found, const struct sg_row_gpu *gpu)
{
	struct sg_analysis *analysis = &found->analysis;
	double free_seconds = analysis->row->wall_seconds - sg_or_zero(gpu->paused_seconds) -
	                      sg_or_zero(gpu->memory_wait_seconds);
	double waited = check_waits(found, gpu);
	double demand = free_seconds > 0 ? (gpu->gpu_seconds + waited) / free_seconds : NAN;

	/* The idle time at its end is of the whole job, and the other figures may be of a part. */
	bool has_stopped = gpu->idle_seconds * (analysis->row->part > 0 ? analysis->row->part : 1) >
	                   analysis->row->wall_seconds - (1 - IDLE_AT_END) * free_seconds;

	if (isnan(gpu->gpu_seconds))
		find(found, SG_CAUSE_UNMEASURED, gpu, 0);
	else if (!analysis->is_backfill && gpu->share > 0 &&
	         (demand < IDLE_BELOW * gpu->share || has_stopped))
		find(found, SG_CAUSE_IDLE, gpu, -demand);
	analysis->touched++;
	analysis->demand = larger(analysis->demand, demand);
	analysis->share = larger(analysis->share, gpu->share);
	analysis->card_bytes = larger(analysis->card_bytes, gpu->card_memory_bytes);
	analysis->peak_bytes = larger(analysis->peak_bytes, gpu->peak_memory_bytes);
}

bool sg_analysis_is_spare(const struct sg_analysis *analysis, const struct sg_row_gpu *gpu)
{
	return sg_row_is_untouched(gpu) ||
	       (gpu->gpu_seconds < NO_WORK * analysis->busiest_seconds &&
	        !(gpu->wanted_memory_bytes > 0) &&
	        (gpu->peak_memory_bytes <= MOST_CONTEXT_BYTES || *gpu->preallocator));
}

static void check_gpu(struct evidence *found, const struct sg_row_gpu *gpu)
{
	bool is_given = sg_row_is_given(found->analysis.row, gpu);

	found->analysis.is_backfill |= strcmp(gpu->class, "backfill") == 0;
	found->analysis.given += is_given;
	check_memory(found, gpu);
	if (is_given && sg_analysis_is_spare(&found->analysis, gpu))
		find(found, SG_CAUSE_UNTOUCHED, gpu, 0);
	else if (is_given)
		check_use(found, gpu);
	else if (!sg_row_is_untouched(gpu))
		find(found, SG_CAUSE_STRAYED, gpu, 0);
}

/* The first release's records do not say why a request failed, except in their first message. */
static void check_refusals(struct evidence *found)
{
	const struct sg_row *row = found->analysis.row;

	if (!(row->refused_allocations > 0) || found->analysis.causes & SG_SHORTAGES)
		return;
	SG_EACH_ROW_GPU(gpu, row)
		if (gpu->memory_limit_bytes > 0 && strstr(row->first_message, " capped at "))
			find(found, SG_CAUSE_OWN_CAP, gpu, sg_or_zero(gpu->peak_memory_bytes));
	if (!(found->analysis.causes & SG_SHORTAGES))
		find(found, SG_CAUSE_NO_MEMORY, NULL, 0);
}

struct sg_analysis sg_analyse(const struct sg_row *row)
{
	struct evidence found = {
		.analysis = {.row = row, .is_observed = strcmp(row->mode, "observe") == 0}};
	struct sg_analysis *analysis = &found.analysis;

	SG_EACH_ROW_GPU(gpu, row)
		analysis->busiest_seconds = larger(analysis->busiest_seconds, gpu->gpu_seconds);
	SG_EACH_ROW_GPU(gpu, row)
		check_gpu(&found, gpu);
	check_refusals(&found);
	if (!analysis->touched)
		analysis->causes &= ~SG_CAUSE(UNTOUCHED);
	if (!analysis->given)
		find(&found, SG_CAUSE_NO_GPU, NULL, 0);
	else if (!analysis->touched && !(analysis->causes & (SG_SHORTAGES | SG_CAUSE(STRAYED))))
		find(&found, SG_CAUSE_UNUSED, NULL, 0);
	if (row->guarded_calls > 0 && analysis->given)
		find(&found, SG_CAUSE_BAD_INDEX, NULL, 0);
	if (row->degraded == 1 && !(analysis->causes & SG_CAUSE(UNMEASURED)))
		find(&found, SG_CAUSE_DEGRADED, NULL, 0);
	return *analysis;
}

bool sg_analysis_has_strayed(const struct sg_analysis *analysis)
{
	return analysis->is_observed &&
	       (analysis->causes & SG_CAUSE(STRAYED) || analysis->row->guarded_calls > 0);
}

bool sg_analysis_was_refused(const struct sg_analysis *analysis)
{
	return analysis->row->refused_allocations > 0 &&
	       analysis->causes & (analysis->is_observed ? SG_REAL_SHORTAGES : SG_SHORTAGES);
}

double sg_analysis_needed_bytes(const struct sg_analysis *analysis)
{
	const struct sg_row_gpu *capped = analysis->gpus[SG_CAUSE_OWN_CAP];
	double bytes = larger(analysis->peak_bytes, capped ? capped->memory_limit_bytes : 0);

	SG_EACH_ROW_GPU(gpu, analysis->row)
		bytes = larger(bytes, gpu->wanted_memory_bytes);
	return SPARE_MEMORY * bytes;
}

double sg_analysis_needed_part(const struct sg_analysis *analysis)
{
	double memory = analysis->card_bytes > 0
	                        ? sg_analysis_needed_bytes(analysis) / analysis->card_bytes
	                        : 0;

	return larger(SPARE_TIME * analysis->demand, memory);
}

bool sg_analysis_may_shrink(const struct sg_analysis *analysis)
{
	const unsigned against = SG_SHORTAGES | SG_SLOWDOWNS | SG_CAUSE(PREALLOCATION) |
	                         SG_CAUSE(STRAYED) | SG_CAUSE(UNMEASURED);

	return analysis->touched && !analysis->is_backfill && !(analysis->causes & against);
}

double sg_usual_share(double part)
{
	return part <= 0.125 ? 0.125 : part <= 0.25 ? 0.25 : part <= 0.5 ? 0.5 : 1;
}
