/* Asks libcuda whether a context has unfinished work. */
#include "api/cuda/captures.h"
#include "api/cuda/parking.h"
#include "api/cuda/submit.h"
#include "api/cuda/watches.h"
#include "job/time/card_time.h"

#define LONGEST_DRAIN_NS (5 * SG_SECOND) /* a kernel may never end */

#define EACH_CONTEXT(context)                                                                      \
	for (struct sg_cuda_context *context = sg_cuda_contexts; context; context = context->next) \
		if (context->handle)

struct context_state {
	unsigned epoch; /* from before the first query */
	bool is_busy, has_unknown_work;
};

/* A stream's work is known from when it is seen idle in the current epoch. */
static void note_stream(struct context_state *state, unsigned *epoch, bool is_busy)
{
	if (!is_busy)
		*epoch = state->epoch;
	state->is_busy |= is_busy;
	state->has_unknown_work |= *epoch != state->epoch;
}

static bool has_work(CUstream stream)
{
	return real_cuStreamQuery(stream) == CUDA_ERROR_NOT_READY;
}

static bool legacy_has_work(const struct sg_cuda_context *context)
{
	CUcontext popped;

	if (real_cuCtxPushCurrent_v2(context->handle) != CUDA_SUCCESS)
		return false;

	bool is_busy = has_work(NULL);

	real_cuCtxPopCurrent_v2(&popped);
	return is_busy;
}

static void ask_streams(struct sg_cuda_context *context, struct context_state *state)
{
	bool can_ask_legacy = sg_cuda_can_ask_legacy(context);
	bool is_blocking_busy =
		can_ask_legacy ? legacy_has_work(context) : context->watches != NULL;

	for (struct sg_cuda_stream *stream = context->streams; stream; stream = stream->hh.next) {
		bool is_worth_asking = !state->is_busy || stream->epoch != state->epoch;

		if (sg_cuda_captures_have(stream->handle))
			continue;
		if (stream->is_blocking && !can_ask_legacy)
			is_blocking_busy = is_blocking_busy || has_work(stream->handle);
		else if (!stream->is_blocking && is_worth_asking)
			note_stream(state, &stream->epoch, has_work(stream->handle));
	}
	note_stream(state, &context->legacy_epoch, is_blocking_busy);
}

static bool is_alive(const struct sg_cuda_context *context)
{
	unsigned flags;
	int is_active = context->kind != SG_PRIMARY_CONTEXT;

	if (!is_active)
		real_cuDevicePrimaryCtxGetState(context->device, &flags, &is_active);
	return is_active;
}

/*
 * A context must not be queried during a call that may destroy it. That call waits for the
 * context's work, so the context counts as it was when the call began.
 */
static struct context_state state_of(struct sg_cuda_context *context)
{
	struct context_state state = {.epoch = context->card->time->estimate.epoch};

	if (context->holds) {
		state.is_busy = state.has_unknown_work = context->was_busy_when_held;
	} else if (is_alive(context)) {
		state.is_busy = sg_cuda_watches_poll(context);
		ask_streams(context, &state);
	}
	return state;
}

bool sg_cuda_is_busy(struct sg_cuda_context *context)
{
	return state_of(context).is_busy;
}

static bool sample(void)
{
	int mode = CU_STREAM_CAPTURE_MODE_RELAXED;
	bool is_pending = false;
	SG_LOCKED(&sg_cuda_lock);

	if (sg_cuda_is_parked)
		return false;
	if (sg_cuda_contexts)
		real_cuThreadExchangeStreamCaptureMode(&mode);
	EACH_CONTEXT(context) {
		struct context_state state = state_of(context);

		context->card->time->found.is_busy |= state.is_busy;
		context->card->time->found.has_unknown_work |= state.has_unknown_work;
		is_pending |= state.is_busy;
	}
	return is_pending;
}

bool sg_cuda_has_work(void)
{
	bool is_busy = false;
	SG_LOCKED(&sg_cuda_lock);

	EACH_CONTEXT(context)
		if (!is_busy && !sg_cuda_is_parked)
			SG_CUDA_RELAXED(is_busy = sg_cuda_is_busy(context));
	return is_busy;
}

static bool answer(struct sg_cuda_context *context, enum sg_question question)
{
	if (question == SG_IS_BUSY)
		return sg_cuda_is_busy(context);
	if (question == SG_IS_BEHIND_MARK)
		return !context->holds && sg_cuda_watches_are_behind_mark(context);
	sg_cuda_watches_mark(context);
	return false;
}

static bool ask(struct sg_card *card, enum sg_question question)
{
	const struct sg_cuda_submission *submission = sg_cuda_held_submission;
	bool result = false;

	if (question == SG_SET_MARK && submission)
		sg_cuda_watch(submission->context, submission->stream, SG_WATCH_MARK);

	SG_LOCKED(&sg_cuda_lock);
	EACH_CONTEXT(context)
		if (context->card == card && !result && !sg_cuda_is_parked)
			SG_CUDA_RELAXED(result = answer(context, question));
	return result;
}

bool sg_cuda_probe_start(void)
{
	static struct sg_probe probe = {.sample = sample, .ask = ask};

	sg_probe_add(&probe);
	return real_cuThreadExchangeStreamCaptureMode && real_cuDevicePrimaryCtxGetState &&
	       real_cuCtxGetCurrent && real_cuCtxPushCurrent_v2 && real_cuCtxPopCurrent_v2 &&
	       real_cuStreamQuery && real_cuStreamIsCapturing && real_cuEventCreate &&
	       real_cuEventRecord && real_cuEventQuery && real_cuEventElapsedTime;
}

/* Returns whether there is more to wait for. */
static bool drain_if_idle(struct sg_cuda_context *context)
{
	SG_LOCKED(&sg_cuda_lock);

	if (sg_cuda_captures || context->holds)
		return false;
	if (sg_cuda_is_busy(context))
		return true;

	/* The work has ended, but pools reuse its frees only after a synchronisation. */
	context->drains++;
	sg_mutex_unlock(&sg_cuda_lock);
	real_cuCtxSynchronize();
	sg_mutex_lock(&sg_cuda_lock);
	context->drains--;
	return false;
}

void sg_cuda_drain(void)
{
	struct sg_cuda_context *context = sg_cuda_context_of(NULL);
	uint64_t end_ns = sg_monotonic_ns() + LONGEST_DRAIN_NS;

	/* This polls, so that a capture which begins meanwhile does not have to wait. */
	for (bool is_pending = context; is_pending && sg_monotonic_ns() < end_ns;) {
		SG_CUDA_RELAXED(is_pending = drain_if_idle(context));
		if (is_pending)
			sg_thread_sleep(SG_CUDA_DRAIN_POLL_NS);
	}
}
