#include "api/cuda/captures.h"

#include <stdlib.h>

#include "api/cuda/watches.h"

struct sg_cuda_capture {
	CUstream stream;
	const void *thread;
	struct sg_cuda_context *context;
	bool is_blocking;
	/* False until the call that begins it returns, and while its stream is being destroyed. */
	bool can_be_asked;
	struct sg_cuda_capture *_Atomic next;
};

struct sg_cuda_capture *_Atomic sg_cuda_captures;

#define EACH_CAPTURE(capture) \
	for (struct sg_cuda_capture *capture = sg_cuda_captures; capture; capture = capture->next)

/* Removes the captures for which the condition holds. */
#define REMOVE(capture, condition)                                                   \
	do {                                                                         \
		struct sg_cuda_capture *_Atomic *link = &sg_cuda_captures, *capture; \
                                                                                     \
		while ((capture = *link)) {                                          \
			if (condition) {                                             \
				*link = capture->next;                               \
				free(capture);                                       \
			} else {                                                     \
				link = &capture->next;                               \
			}                                                            \
		}                                                                    \
	} while (0)

bool sg_cuda_query_capture(CUstream stream)
{
	int status = CU_STREAM_CAPTURE_STATUS_NONE;

	/* If the query fails, as on the legacy stream during a capture, so would a launch. */
	return real_cuStreamIsCapturing(stream, &status) != CUDA_SUCCESS ||
	       status != CU_STREAM_CAPTURE_STATUS_NONE;
}

bool sg_cuda_captures_have(CUstream stream)
{
	EACH_CAPTURE(capture)
		if (capture->stream == stream)
			return true;
	return false;
}

bool sg_cuda_captures_block_legacy(const struct sg_cuda_context *context)
{
	EACH_CAPTURE(capture)
		if (capture->context == context && capture->is_blocking)
			return true;
	return false;
}

void sg_cuda_captures_forget(const struct sg_cuda_context *context)
{
	REMOVE(capture, capture->context == context);
}

static void add_capture(struct sg_cuda_capture *capture)
{
	SG_LOCKED(&sg_cuda_lock);
	const struct sg_cuda_stream *stream =
		sg_cuda_stream_find(capture->context, capture->stream);

	capture->is_blocking = !stream || stream->is_blocking;
	capture->next = sg_cuda_captures;
	sg_cuda_captures = capture;
	sg_cuda_update_gate();

	/* sg_cuda_drain is synchronizing the context, which would ruin the capture. */
	while (capture->context->drains) {
		sg_mutex_unlock(&sg_cuda_lock);
		sg_thread_sleep(SG_CUDA_DRAIN_POLL_NS);
		sg_mutex_lock(&sg_cuda_lock);
	}
}

/* Before a call after which the stream may be captured. False if memory ran out. */
static bool prepare_capture(CUstream stream)
{
	struct sg_cuda_context *context = sg_cuda_context_of(stream);

	if (!context || !stream || stream == CU_STREAM_LEGACY || sg_cuda_is_captured(stream))
		return true;

	struct sg_cuda_capture *capture = malloc(sizeof *capture);

	if (!capture)
		return false;
	if (sg_cuda_stream_has_work(stream))
		sg_cuda_watch(context, stream, SG_WATCH_TAIL);
	*capture = (struct sg_cuda_capture){
		.stream = stream, .thread = sg_cuda_thread_of(stream), .context = context};
	add_capture(capture);
	return true;
}

/* A per-thread stream's capture stays listed until its own thread can query it. */
static bool has_ended(const struct sg_cuda_capture *capture)
{
	return capture->can_be_asked && capture->thread == sg_cuda_thread_of(capture->stream) &&
	       !sg_cuda_query_capture(capture->stream);
}

/* After a call that may have begun or ended captures. Some failures end one, and others do not. */
static CUresult remove_ended(CUresult result, CUstream stream)
{
	SG_LOCKED(&sg_cuda_lock);

	EACH_CAPTURE(capture)
		capture->can_be_asked |=
			capture->stream == stream && capture->thread == sg_cuda_thread_of(stream);
	REMOVE(capture, has_ended(capture));
	sg_cuda_update_gate();
	return result;
}

void sg_cuda_captures_destroying(CUstream stream)
{
	SG_LOCKED(&sg_cuda_lock);

	EACH_CAPTURE(capture)
		capture->can_be_asked &= capture->stream != stream;
}

void sg_cuda_captures_destroyed(CUstream stream)
{
	SG_LOCKED(&sg_cuda_lock);

	REMOVE(capture, capture->stream == stream || has_ended(capture));
	sg_cuda_update_gate();
}

#define CALL(name) real_##name(stream, a1, a2, a3, a4, a5)

#define MAY_BEGIN(name, actual, condition)                                        \
	CUresult on_##name SG_STREAM_PARAMETERS                                   \
	{                                                                         \
		if (!(condition))                                                 \
			return CALL(name);                                        \
		return prepare_capture(actual) ? remove_ended(CALL(name), actual) \
		                               : CUDA_ERROR_OUT_OF_MEMORY;        \
	}
#define BEGIN(name, actual) MAY_BEGIN(name, actual, true)

#define END(name, actual)                                \
	CUresult on_##name SG_STREAM_PARAMETERS          \
	{                                                \
		return remove_ended(CALL(name), actual); \
	}

/* A stream that waits for a captured event joins the capture. */
#define JOIN(name, actual) MAY_BEGIN(name, actual, sg_cuda_captures)

#define BOTH_FORMS(define, name) define(name, stream) define(name##_ptsz, SG_PER_THREAD(stream))

BOTH_FORMS(BEGIN, cuStreamBeginCapture)
BOTH_FORMS(BEGIN, cuStreamBeginCapture_v2)
BOTH_FORMS(BEGIN, cuStreamBeginCaptureToGraph)
BOTH_FORMS(BEGIN, cuStreamBeginCaptureToCig)
BOTH_FORMS(BEGIN, cuStreamBeginRecaptureToGraph)
BOTH_FORMS(END, cuStreamEndCapture)
BOTH_FORMS(END, cuStreamEndCaptureToCig)
BOTH_FORMS(JOIN, cuStreamWaitEvent)
