#include "api/cuda/watches.h"

#include <stdlib.h>

#include "job/time/card_time.h"

/* Each takes room in the driver's queue of launches, which holds about a thousand. */
#define MOST_STAMPS 64

struct sg_cuda_watch {
	enum sg_cuda_watch_kind kind;
	CUstream stream;
	const void *thread;
	bool is_marked, was_idle;
	uint64_t idle_ns;            /* of a stamp: how long the stream had only its first event */
	struct sg_stamp stamp;       /* a tail or a mark uses only its epoch */
	CUevent start, end, untimed; /* each is NULL until it is needed */
	struct sg_cuda_watch *prev, *next;
};

/* ---- Recording, without the lock ---- */

static struct sg_cuda_watch *new_watch(struct sg_cuda_context *context, CUstream stream,
                                       enum sg_cuda_watch_kind kind)
{
	SG_LOCKED(&sg_cuda_lock);
	struct sg_cuda_watch *watch = context->spare_watches;

	if (kind == SG_WATCH_STAMP && context->stamp_count == MOST_STAMPS)
		return NULL;
	if (watch)
		LL_DELETE(context->spare_watches, watch);
	else if (!(watch = calloc(1, sizeof *watch)))
		return NULL;
	context->stamp_count += kind == SG_WATCH_STAMP;
	watch->kind = kind;
	watch->stream = stream;
	watch->thread = sg_cuda_thread_of(stream);
	watch->is_marked = kind == SG_WATCH_MARK;
	watch->stamp.epoch = context->card->time->estimate.epoch;
	return watch;
}

static void recycle(struct sg_cuda_context *context, struct sg_cuda_watch *watch)
{
	context->stamp_count -= watch->kind == SG_WATCH_STAMP;
	LL_PREPEND(context->spare_watches, watch);
}

static bool make_event(const struct sg_cuda_context *context, CUevent *event, unsigned flags)
{
	CUcontext current = NULL;

	if (*event)
		return true;
	real_cuCtxGetCurrent(&current);

	/* A green context's streams take the events of any context that shares its primary one. */
	bool is_pushed = current != context->handle && context->kind != SG_GREEN_CONTEXT &&
	                 real_cuCtxPushCurrent_v2(context->handle) == CUDA_SUCCESS;

	if (real_cuEventCreate(event, flags) != CUDA_SUCCESS)
		*event = NULL;
	if (is_pushed)
		real_cuCtxPopCurrent_v2(&current);
	return *event;
}

static void drop(struct sg_cuda_context *context, struct sg_cuda_watch *watch)
{
	DL_DELETE(context->watches, watch);
	recycle(context, watch);
}

static void add_watch(struct sg_cuda_context *context, struct sg_cuda_watch *watch,
                      bool is_recorded)
{
	struct sg_cuda_watch *older, *next;
	SG_LOCKED(&sg_cuda_lock);

	if (!is_recorded) {
		recycle(context, watch);
		return;
	}
	DL_FOREACH_SAFE(context->watches, older, next)
		if (older->kind == watch->kind && watch->kind != SG_WATCH_STAMP &&
		    older->stream == watch->stream && older->thread == watch->thread)
			drop(context, older);
	DL_APPEND(context->watches, watch);
}

void sg_cuda_watch(struct sg_cuda_context *context, CUstream stream, enum sg_cuda_watch_kind kind)
{
	struct sg_cuda_watch *watch = new_watch(context, stream, kind);

	if (watch)
		add_watch(context, watch,
		          make_event(context, &watch->untimed, CU_EVENT_DISABLE_TIMING) &&
		                  real_cuEventRecord(watch->untimed, stream) == CUDA_SUCCESS);
}

struct sg_cuda_watch *sg_cuda_stamp_begin(struct sg_cuda_context *context, CUstream stream,
                                          unsigned slot)
{
	struct sg_cuda_watch *watch = new_watch(context, stream, SG_WATCH_STAMP);

	if (!watch)
		return NULL;
	watch->was_idle = !context->card->time->contention.competitors_ppm &&
	                  !sg_cuda_stream_has_work(stream);
	if (!make_event(context, &watch->start, 0) || !make_event(context, &watch->end, 0) ||
	    real_cuEventRecord(watch->start, stream) != CUDA_SUCCESS) {
		add_watch(context, watch, false);
		return NULL;
	}
	sg_stamp_begin(&watch->stamp, &context->card->time->estimate, slot);
	return watch;
}

void sg_cuda_stamp_end(struct sg_cuda_context *context, struct sg_cuda_watch *watch,
                       bool was_launched)
{
	uint64_t call_ns = sg_monotonic_ns() - watch->stamp.launched_ns;

	/*
	 * On an idle stream the first event completes at once, so the stamp would include the time
	 * that the launch call took. That time is subtracted later.
	 */
	watch->idle_ns = watch->was_idle && sg_cuda_stream_has_work(watch->stream) ? call_ns : 0;

	bool is_recorded =
		was_launched && real_cuEventRecord(watch->end, watch->stream) == CUDA_SUCCESS;

	if (was_launched && !is_recorded)
		sg_stamp_cancel(&watch->stamp, &context->card->time->estimate);
	add_watch(context, watch, is_recorded);
}

/* ---- Asking ---- */

/* Call it when all work that the stream had before the watch has ended. */
static void note_reached(struct sg_cuda_context *context, const struct sg_cuda_watch *watch)
{
	struct sg_cuda_stream *stream = sg_cuda_stream_find(context, watch->stream);

	if (watch->stamp.epoch == context->card->time->estimate.epoch)
		*(stream && !stream->is_blocking ? &stream->epoch : &context->legacy_epoch) =
			watch->stamp.epoch;
}

static void end_stamp(struct sg_card_time *time, struct sg_cuda_watch *watch)
{
	float ms;

	if (real_cuEventElapsedTime(&ms, watch->start, watch->end) != CUDA_SUCCESS || ms < 0) {
		sg_stamp_cancel(&watch->stamp, &time->estimate);
		return;
	}

	uint64_t ns = (uint64_t)(ms * (double)SG_MS);

	sg_stamp_end(&watch->stamp, &time->estimate, ns - sg_min(watch->idle_ns, ns),
	             time->contention.competitors_ppm);
}

static bool is_pending(struct sg_cuda_context *context, struct sg_cuda_watch *watch)
{
	bool is_stamp = watch->kind == SG_WATCH_STAMP;

	if (real_cuEventQuery(is_stamp ? watch->end : watch->untimed) == CUDA_ERROR_NOT_READY)
		return true;
	if (is_stamp)
		end_stamp(context->card->time, watch);
	note_reached(context, watch);
	drop(context, watch);
	return false;
}

bool sg_cuda_watches_poll(struct sg_cuda_context *context)
{
	struct sg_cuda_watch *watch, *next;

	DL_FOREACH_SAFE(context->watches, watch, next)
		if (is_pending(context, watch) && watch->kind == SG_WATCH_STAMP &&
		    real_cuEventQuery(watch->start) == CUDA_SUCCESS) {
			note_reached(context, watch);
			sg_stamp_run(&watch->stamp, &context->card->time->estimate);
		}
	return context->watches;
}

void sg_cuda_watches_mark(struct sg_cuda_context *context)
{
	struct sg_cuda_watch *watch;

	DL_FOREACH(context->watches, watch)
		watch->is_marked = true;
}

bool sg_cuda_watches_are_behind_mark(struct sg_cuda_context *context)
{
	struct sg_cuda_watch *watch, *next;

	DL_FOREACH_SAFE(context->watches, watch, next)
		if (watch->is_marked && is_pending(context, watch))
			return true;
	return false;
}

void sg_cuda_watches_forget(struct sg_cuda_context *context)
{
	struct sg_cuda_watch *watch;

	while ((watch = context->watches)) {
		if (watch->kind == SG_WATCH_STAMP)
			sg_stamp_cancel(&watch->stamp, &context->card->time->estimate);
		drop(context, watch);
	}
	while ((watch = context->spare_watches)) {
		context->spare_watches = watch->next;
		free(watch);
	}
}
