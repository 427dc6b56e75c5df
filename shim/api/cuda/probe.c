#include "api/cuda/probe.h"

#include "api/cuda/captures.h"
#include "api/cuda/submit.h"
#include "api/cuda/watches.h"
#include "job/time/card_time.h"

#define DRAIN_POLL_NS (100 * SG_US)
#define LONGEST_DRAIN_NS (5 * SG_SECOND) /* a kernel may never end */

#define EACH_CONTEXT(context)                                                                      \
	for (struct sg_cuda_context *context = sg_cuda_contexts; context; context = context->next) \
		if (context->handle)

struct finding {
	unsigned epoch; /* from before the first query */
	bool is_busy, has_unknown_work;
};

static void note(struct finding *finding, unsigned *epoch, bool is_busy)
{
	if (!is_busy)
		*epoch = finding->epoch;
	finding->is_busy |= is_busy;
	finding->has_unknown_work |= *epoch != finding->epoch;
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

static void ask_streams(struct sg_cuda_context *context, struct finding *finding)
{
	bool can_ask_legacy = sg_cuda_can_ask_legacy(context);
	bool is_blocking_busy =
		can_ask_legacy ? legacy_has_work(context) : context->watches != NULL;

	for (struct sg_cuda_stream *stream = context->streams; stream; stream = stream->hh.next) {
		bool has_changed = !finding->is_busy || stream->epoch != finding->epoch;

		if (sg_cuda_captures_have(stream->handle))
			continue;
		if (stream->is_blocking && !can_ask_legacy)
			is_blocking_busy = is_blocking_busy || has_work(stream->handle);
		else if (!stream->is_blocking && has_changed)
			note(finding, &stream->epoch, has_work(stream->handle));
	}
	note(finding, &context->legacy_epoch, is_blocking_busy);
}

static bool is_alive(const struct sg_cuda_context *context)
{
	unsigned flags;
	int is_active = context->kind != SG_PRIMARY_CONTEXT;

	if (!is_active)
		real_cuDevicePrimaryCtxGetState(context->device, &flags, &is_active);
	return is_active;
}

/* A call that ends a context first waits for its work, and meanwhile nothing may be asked. */
static struct finding examine(struct sg_cuda_context *context)
{
	struct finding finding = {.epoch = context->card->time->estimate.epoch};

	if (context->holds) {
		finding.is_busy = finding.has_unknown_work = context->was_busy_when_held;
	} else if (is_alive(context)) {
		finding.is_busy = sg_cuda_watches_poll(context);
		ask_streams(context, &finding);
	}
	return finding;
}

bool sg_cuda_is_busy(struct sg_cuda_context *context)
{
	return examine(context).is_busy;
}

static bool sample(void)
{
	int mode = CU_STREAM_CAPTURE_MODE_RELAXED;
	bool is_pending = false;
	SG_LOCKED(&sg_cuda_lock);

	if (sg_cuda_contexts)
		real_cuThreadExchangeStreamCaptureMode(&mode);
	EACH_CONTEXT(context) {
		struct finding finding = examine(context);

		context->card->time->found.is_busy |= finding.is_busy;
		context->card->time->found.has_unknown_work |= finding.has_unknown_work;
		is_pending |= finding.is_busy;
	}
	return is_pending;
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
	const struct sg_cuda_submission *own = sg_cuda_held_submission;
	bool result = false;

	if (question == SG_SET_MARK && own)
		sg_cuda_watch(own->context, own->stream, SG_WATCH_MARK);

	SG_LOCKED(&sg_cuda_lock);
	EACH_CONTEXT(context)
		if (context->card == card && !result)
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

	/* Only after this do pools count their frees as done. */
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

	/* By polling, so that a capture which begins meanwhile is not held up. */
	for (bool is_pending = context; is_pending && sg_monotonic_ns() < end_ns;) {
		SG_CUDA_RELAXED(is_pending = drain_if_idle(context));
		if (is_pending)
			sg_thread_sleep(DRAIN_POLL_NS);
	}
}
