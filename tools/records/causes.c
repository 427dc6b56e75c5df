#include "records/causes.h"

#include <math.h>

#include "records/words.h"
#include "util/cli.h"

#define SIZE(bytes) sg_words_size(sg_or_zero(bytes)).text
#define TIME(seconds) sg_words_duration(seconds).text
#define CARD(gpu) sg_words_card(gpu).text

#define CAUSE_ID(name, id) id,
const char *const sg_cause_ids[] = {SG_CAUSES(CAUSE_ID)};

static void add_refusals(struct sg_buffer *out, const struct sg_row_gpu *gpu, double count,
                         const char *verb)
{
	const double first = gpu->first_refusal_seconds, last = gpu->last_refusal_seconds;

	sg_buffer_add(out, " %s %s", sg_words_count(count, "allocation").text, verb);
	if (last - first >= 1)
		sg_buffer_add(out, " over %s, from %s into the job", TIME(last - first),
		              TIME(first));
	else if (!isnan(first))
		sg_buffer_add(out, ", %s into the job", TIME(first));
	if (gpu->wanted_memory_bytes > 0)
		sg_buffer_add(out, "; it needed at least %s", SIZE(gpu->wanted_memory_bytes));
	sg_buffer_add(out, ".");
}

static void tell_cap(struct sg_buffer *out, const struct sg_analysis *analysis,
                     const struct sg_row_gpu *gpu)
{
	double count =
		gpu->cap_refusals > 0 ? gpu->cap_refusals : analysis->row->refused_allocations;

	if (!(gpu->memory_limit_bytes > 0) || gpu->wanted_memory_bytes <= gpu->memory_limit_bytes)
		sg_buffer_add(
			out,
			"It met a memory cap on %s other than the one above, such as that of a job inside it.",
			CARD(gpu));
	else
		sg_buffer_add(out, "It %s its own memory cap of %s on %s.",
		              analysis->is_observed ? "passed" : "reached",
		              SIZE(gpu->memory_limit_bytes), CARD(gpu));
	if (count > 0)
		add_refusals(out, gpu, count,
		             analysis->is_observed ? "would have been refused" : "failed");
}

static void tell_full_card(struct sg_buffer *out, const struct sg_row_gpu *gpu)
{
	sg_buffer_add(out, "Neighbours held the memory that it needed on %s.", CARD(gpu));
	if (gpu->memory_wait_seconds > 0)
		sg_buffer_add(out, " It waited %s for room.", TIME(gpu->memory_wait_seconds));
	if (gpu->full_card_refusals > 0)
		add_refusals(out, gpu, gpu->full_card_refusals, "failed");
}

static void add_wait(struct sg_buffer *out, const struct sg_row *row, double seconds)
{
	sg_buffer_add(
		out, " for %s, %s of its time.", TIME(seconds),
		sg_words_percent(seconds < row->wall_seconds ? seconds / row->wall_seconds : 1)
			.text);
}

static void tell_limit(struct sg_buffer *out, const struct sg_analysis *analysis,
                       const struct sg_row_gpu *gpu)
{
	if (gpu->limit > 0)
		sg_buffer_add(out, "Its own limit of %s", sg_words_percent(gpu->limit).text);
	else
		sg_buffer_add(out, "A limit that it had earlier, or that of a job inside it,");
	if (analysis->is_observed) {
		sg_buffer_add(out, " would have slowed it on %s.", CARD(gpu));
		return;
	}
	sg_buffer_add(out, " held it back on %s", CARD(gpu));
	add_wait(out, analysis->row, gpu->limit_wait_seconds);
}

static void tell_held_back(struct sg_buffer *out, const struct sg_row *row,
                           const struct sg_row_gpu *gpu)
{
	if (gpu->contended_seconds > sg_or_zero(gpu->held_back_seconds))
		return sg_buffer_add(
			out,
			"Neighbours worked on %s during %s of its work. Its record does not say how long it waited.",
			CARD(gpu), TIME(gpu->contended_seconds));
	sg_buffer_add(out, "Its limit or its neighbours held it back on %s", CARD(gpu));
	add_wait(out, row, gpu->held_back_seconds);
}

static void tell_idle(struct sg_buffer *out, const struct sg_row *row, const struct sg_row_gpu *gpu)
{
	sg_buffer_add(out, "It left %s idle: it used it for %s of %s.", CARD(gpu),
	              TIME(gpu->gpu_seconds), TIME(row->wall_seconds));
	if (gpu->gpu_seconds > 0 && gpu->idle_seconds > row->wall_seconds / 4)
		sg_buffer_add(out,
		              *row->end ? " Its last work there was %s before its end."
		                        : " Its last work there was %s ago.",
		              TIME(gpu->idle_seconds));
}

static void tell_untouched(struct sg_buffer *out, const struct sg_analysis *analysis)
{
	const struct sg_row *row = analysis->row;
	const char *separator = "";

	sg_buffer_add(out, *row->end ? "It never worked on " : "It has not yet worked on ");
	SG_EACH_ROW_GPU(gpu, row) {
		if (sg_row_is_given(row, gpu) && sg_analysis_is_spare(analysis, gpu)) {
			sg_buffer_add(out, "%s%s", separator, CARD(gpu));
			separator = " or ";
		}
	}
	sg_buffer_add(out, ".");
}

static void tell_preallocation(struct sg_buffer *out, const struct sg_row_gpu *gpu)
{
	if (*gpu->preallocator)
		sg_buffer_add(
			out,
			"Its peak of %s is only %.20s's preallocation, which does not show what it needs.",
			SIZE(gpu->peak_memory_bytes), gpu->preallocator);
	else
		sg_buffer_add(
			out,
			"One allocation of %s made its peak. If that is a framework's preallocation, the peak does not show what it needs.",
			SIZE(gpu->largest_allocation_bytes));
}

static void tell_of_gpu(struct sg_buffer *out, const struct sg_analysis *analysis,
                        enum sg_cause cause, const struct sg_row_gpu *gpu)
{
	const struct sg_row *row = analysis->row;

	switch (cause) {
	case SG_CAUSE_UNTOUCHED:
		return tell_untouched(out, analysis);
	case SG_CAUSE_OWN_CAP:
		return tell_cap(out, analysis, gpu);
	case SG_CAUSE_CARD_TOO_SMALL:
		sg_buffer_add(out, "%s, with %s, was too small for it.", CARD(gpu),
		              SIZE(gpu->card_memory_bytes));
		return add_refusals(out, gpu, gpu->full_card_refusals, "failed");
	case SG_CAUSE_CARD_FULL:
		return tell_full_card(out, gpu);
	case SG_CAUSE_OWN_LIMIT:
		return tell_limit(out, analysis, gpu);
	case SG_CAUSE_NEIGHBOUR:
		sg_buffer_add(out, "%s on %s slowed it: it waited",
		              analysis->is_backfill ? "Owners and neighbours" : "Neighbours",
		              CARD(gpu));
		return add_wait(out, row, gpu->neighbour_wait_seconds);
	case SG_CAUSE_HELD_BACK:
		return tell_held_back(out, row, gpu);
	case SG_CAUSE_PAUSED:
		sg_buffer_add(out, "It was paused");
		return add_wait(out, row, gpu->paused_seconds);
	case SG_CAUSE_IDLE:
		return tell_idle(out, row, gpu);
	case SG_CAUSE_PREALLOCATION:
		return tell_preallocation(out, gpu);
	case SG_CAUSE_STRAYED:
		return sg_buffer_add(out, "It used %s, which was not in its slot.", CARD(gpu));
	default:
		return sg_buffer_add(out, "Its work on %s could not be measured.", CARD(gpu));
	}
}

static void tell_of_job(struct sg_buffer *out, const struct sg_analysis *analysis,
                        enum sg_cause cause)
{
	const struct sg_row *row = analysis->row;

	switch (cause) {
	case SG_CAUSE_NO_GPU:
		return sg_buffer_add(out, "It was given no GPU.");
	case SG_CAUSE_UNUSED:
		return sg_buffer_add(out, "It %s neither work nor memory on its %s.",
		                     *row->end ? "put" : "has so far put",
		                     analysis->given == 1 ? "GPU" : "GPUs");
	case SG_CAUSE_NO_MEMORY:
		return sg_buffer_add(
			out,
			"%s failed for lack of memory. The record does not say whether at a cap or on a full card.",
			sg_words_count(row->refused_allocations, "allocation").text);
	case SG_CAUSE_BAD_INDEX:
		return sg_buffer_add(
			out,
			"It asked %s for a GPU that it did not have. A job's GPUs are numbered from 0.",
			sg_words_count(row->guarded_calls, "time").text);
	default:
		return sg_buffer_add(out, "Its record may lack something.");
	}
}

char *sg_cause_text(const struct sg_analysis *analysis, enum sg_cause cause)
{
	struct sg_buffer out = {0};

	if (analysis->gpus[cause])
		tell_of_gpu(&out, analysis, cause, analysis->gpus[cause]);
	else
		tell_of_job(&out, analysis, cause);
	if ((cause == SG_CAUSE_UNMEASURED || cause == SG_CAUSE_DEGRADED) &&
	    *analysis->row->first_message)
		sg_buffer_add(&out, " Its first message was: %s", analysis->row->first_message);
	return sg_or_die(sg_buffer_take(&out));
}
