#include "records/advice.h"

#include "records/request.h"
#include "records/words.h"

#define SAY(...) sg_strings_add(&advice->sentences, __VA_ARGS__)
#define HAS(causes_) (analysis->causes & (causes_))

/* The scheduler's own cap is all of the job's share, and the request that failed was over it. */
static bool is_cap_of_its_share(const struct sg_row_gpu *gpu)
{
	return gpu->memory_limit_bytes > 0 &&
	       !(gpu->wanted_memory_bytes <= gpu->memory_limit_bytes) &&
	       !(gpu->memory_limit_bytes < 0.95 * gpu->share * gpu->card_memory_bytes);
}

/* Each of these returns whether the request should change. */

static bool advise_on_memory(struct sg_advice *advice, const struct sg_analysis *analysis,
                             struct sg_request *request)
{
	const struct sg_row_gpu *capped = analysis->gpus[SG_CAUSE_OWN_CAP];
	const struct sg_row_gpu *gpu = capped ?: analysis->gpus[SG_CAUSE_CARD_TOO_SMALL];

	if (gpu && (!capped || gpu->wanted_memory_bytes > gpu->card_memory_bytes)) {
		SAY("Make its batches smaller, or ask for a card with over %s.",
		    sg_words_size(gpu->wanted_memory_bytes).text);
		request->part = 1;
		request->card_bytes = gpu->wanted_memory_bytes;
		return true;
	}
	if (capped && !is_cap_of_its_share(capped)) {
		SAY("A larger request would not lift that cap. Raise the job's own --memory or SLOTGPU_MEMORY, or else ask the site's admins.");
		return false;
	}
	if (capped) {
		SAY("If it failed, make its batches smaller or ask for more memory. Its later steps may need still more.");
		request->bytes = sg_analysis_needed_bytes(analysis);
		request->part = capped->share * request->bytes / capped->memory_limit_bytes;
		return true;
	}
	if (HAS(SG_CAUSE(NO_MEMORY)))
		SAY("If it failed, make its batches smaller or ask for more memory.");
	return false;
}

static bool advise_on_neighbours(struct sg_advice *advice, const struct sg_analysis *analysis,
                                 struct sg_request *request)
{
	const struct sg_row_gpu *gpu = analysis->gpus[SG_CAUSE_CARD_FULL]
	                                       ?: analysis->gpus[SG_CAUSE_NEIGHBOUR]
	                                       ?: analysis->gpus[SG_CAUSE_HELD_BACK];

	if (!gpu)
		return false;
	if (analysis->is_backfill) {
		SAY("Backfill gives way to a card's owners. If it must not wait, submit it as an ordinary job.");
		return false;
	}
	if (sg_row_scheduler(analysis->row) == SG_BY_HAND) {
		SAY("Run it on a card that no other job uses%s.",
		    HAS(SG_SLOWDOWNS) ? ", or give it a higher --weight" : "");
		return false;
	}
	if (gpu->share >= 1 && !HAS(SG_CAUSE(HELD_BACK))) {
		SAY("It was given the whole card, so tell the site's admins that others used it too.");
		return false;
	}
	SAY("If it must not wait, ask for a whole card, which has no neighbours.");
	request->part = 1;
	return gpu->share < 1;
}

static bool advise_on_share(struct sg_advice *advice, const struct sg_analysis *analysis,
                            struct sg_request *request)
{
	struct sg_request smaller = *request;

	smaller.part = sg_analysis_needed_part(analysis);
	smaller.bytes = sg_analysis_needed_bytes(analysis);
	sg_request_round(&smaller, analysis);
	if (analysis->touched != 1 || !sg_analysis_may_shrink(analysis) ||
	    smaller.part > analysis->share / 2)
		return false;
	if (analysis->card_bytes > 0)
		SAY("A smaller share would do: %s of the card, with %s.",
		    sg_words_percent(smaller.part).text, sg_words_size(smaller.bytes).text);
	else
		SAY("A smaller share would do, if it has %s.", sg_words_size(smaller.bytes).text);
	*request = smaller;
	return true;
}

static bool advise_on_cards(struct sg_advice *advice, const struct sg_analysis *analysis,
                            struct sg_request *request)
{
	double needed = analysis->touched * sg_analysis_needed_part(analysis);

	if (HAS(SG_CAUSE(IDLE)) && sg_analysis_may_shrink(analysis) && analysis->share >= 1 &&
	    analysis->card_bytes > 0 && needed < analysis->touched - 1) {
		request->cards = 1 + (int)needed;
		SAY("Its work and its memory would fit on %s, if the program can do with fewer.",
		    sg_words_count(request->cards, "card").text);
	} else if (request->cards < analysis->given) {
		SAY("Ask for %s instead of %d.", sg_words_count(request->cards, "card").text,
		    analysis->given);
	}
	return request->cards < analysis->given;
}

static void advise_on_program(struct sg_advice *advice, const struct sg_analysis *analysis)
{
	const struct sg_row_gpu *pooled = analysis->gpus[SG_CAUSE_PREALLOCATION];
	const char *framework = pooled ? pooled->preallocator : "";

	if (HAS(SG_CAUSE(OWN_LIMIT)))
		SAY("Raise or remove the job's own --limit or SLOTGPU_LIMIT. If it sets none, the limit is the site's.");
	if (strcmp(framework, "vLLM") == 0)
		SAY("vLLM fills whatever it is given. Lower --gpu-memory-utilization to find the least that will do.");
	else if (pooled)
		SAY("To learn what it needs, run it once with %s.",
		    strcmp(framework, "JAX") == 0          ? "XLA_PYTHON_CLIENT_PREALLOCATE=false"
		    : strcmp(framework, "TensorFlow") == 0 ? "TF_FORCE_GPU_ALLOW_GROWTH=true"
		                                           : "preallocation turned off");
}

struct sg_advice sg_advise(const struct sg_analysis *analysis)
{
	struct sg_advice made = {0}, *advice = &made;
	struct sg_request request = {.cards = analysis->touched ?: analysis->given,
	                             .part = analysis->share};
	bool changes = true;

	advise_on_program(advice, analysis);
	if (HAS(SG_CAUSE(NO_GPU))) {
		SAY("If it needs a GPU, ask for one.");
		request = (struct sg_request){.cards = 1, .part = 1};
	} else if (HAS(SG_CAUSE(UNUSED))) {
		SAY("Ask for no GPU. If it should have used one, put `slotgpu doctor` before its program to see why it did not.");
		request.cards = 0;
	} else {
		changes = advise_on_cards(advice, analysis, &request);
		changes |= advise_on_memory(advice, analysis, &request);
		changes |= advise_on_neighbours(advice, analysis, &request);
		changes |= advise_on_share(advice, analysis, &request);
	}
	if (HAS(SG_CAUSE(IDLE)) && !changes && !HAS(SG_SHORTAGES | SG_CAUSE(PREALLOCATION)))
		SAY("Move the work that needs no GPU into a job of its own, and end the job when its work is done.");
	if (changes && analysis->row->nodes > 1)
		SAY("This is one of the job's %.0f nodes, and a request holds for each. Look at the others first.",
		    analysis->row->nodes);
	if (changes) {
		sg_request_round(&request, analysis);
		sg_request_write(&request, analysis, advice);
	}
	if (!made.sentences.count)
		SAY(HAS(SG_CAUSE(UNMEASURED) | SG_CAUSE(STRAYED))
		            ? "Its record does not show whether its request suited it."
		            : "Its request suited it.");
	return made;
}

void sg_advice_free(struct sg_advice *advice)
{
	sg_strings_free(&advice->sentences);
	sg_strings_free(&advice->lines);
}
