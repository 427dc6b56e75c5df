/* Tells the probe about streams, and about what they wait for. */
#include "api/cuda/captures.h"
#include "api/cuda/watches.h"
#include "job/time/card_time.h"

static CUresult created(CUresult result, const CUstream *stream, unsigned flags)
{
	if (result == CUDA_SUCCESS)
		sg_cuda_stream_add(*stream, flags);
	return result;
}

CUresult on_cuStreamCreate(CUstream *stream, unsigned flags)
{
	return created(real_cuStreamCreate(stream, flags), stream, flags);
}

CUresult on_cuStreamCreateWithPriority(CUstream *stream, unsigned flags, int priority)
{
	return created(real_cuStreamCreateWithPriority(stream, flags, priority), stream, flags);
}

CUresult on_cuGreenCtxStreamCreate(CUstream *stream, void *green, unsigned flags, int priority)
{
	return created(real_cuGreenCtxStreamCreate(stream, green, flags, priority), stream, flags);
}

/* NULL if the stream is not one that the program made. */
static struct sg_cuda_context *owner_of(CUstream stream, bool *is_busy)
{
	SG_LOCKED(&sg_cuda_lock);
	struct sg_cuda_context *context = sg_cuda_contexts;

	while (context && !sg_cuda_stream_find(context, stream))
		context = context->next;
	if (context && !sg_cuda_captures_have(stream))
		*is_busy = sg_cuda_stream_has_work(stream);
	return context;
}

/* A destroyed stream's work goes on, so an event is left behind to tell when it ends. */
static CUresult destroy(CUresult (*real)(CUstream), CUstream stream)
{
	bool is_busy = false;
	struct sg_cuda_context *context = owner_of(stream, &is_busy);

	if (is_busy)
		sg_cuda_watch(context, stream, SG_WATCH_TAIL);
	if (context) {
		sg_cuda_stream_remove(context, stream);
		sg_cuda_captures_destroying(stream);
	}

	CUresult result = real(stream);

	if (context && sg_cuda_captures)
		sg_cuda_captures_destroyed(stream);
	return result;
}

CUresult on_cuStreamDestroy(CUstream stream)
{
	return destroy(real_cuStreamDestroy, stream);
}

CUresult on_cuStreamDestroy_v2(CUstream stream)
{
	return destroy(real_cuStreamDestroy_v2, stream);
}

/*
 * A stream that waits needs timestamps. If they were off until now, an event marks the end of the
 * earlier work, which was not timed.
 */
static void note_wait(CUstream stream)
{
	struct sg_cuda_context *context = sg_cuda_context_of(stream);

	if (!context || sg_cuda_is_captured(stream))
		return;

	bool had_stamps = context->card->time->estimate.is_on;

	sg_stamping_note_wait(context->card);
	if (!had_stamps)
		sg_cuda_watch(context, stream, SG_WATCH_TAIL);
}

#define WAIT(name, own)                                         \
	CUresult on_##name SG_STREAM_PARAMETERS                 \
	{                                                       \
		note_wait(own);                                 \
		return real_##name(stream, a1, a2, a3, a4, a5); \
	}

#define BOTH_FORMS(name) WAIT(name, stream) WAIT(name##_ptsz, SG_PER_THREAD(stream))

BOTH_FORMS(cuLaunchHostFunc)
BOTH_FORMS(cuLaunchHostFunc_v2)
BOTH_FORMS(cuStreamAddCallback)
BOTH_FORMS(cuStreamBatchMemOp)
BOTH_FORMS(cuStreamBatchMemOp_v2)
BOTH_FORMS(cuStreamWaitValue32)
BOTH_FORMS(cuStreamWaitValue32_v2)
BOTH_FORMS(cuStreamWaitValue64)
BOTH_FORMS(cuStreamWaitValue64_v2)

CUresult on_cuWaitExternalSemaphoresAsync(void *semaphores, void *values, unsigned count,
                                          CUstream stream)
{
	note_wait(stream);
	return real_cuWaitExternalSemaphoresAsync(semaphores, values, count, stream);
}

CUresult on_cuWaitExternalSemaphoresAsync_ptsz(void *semaphores, void *values, unsigned count,
                                               CUstream stream)
{
	note_wait(SG_PER_THREAD(stream));
	return real_cuWaitExternalSemaphoresAsync_ptsz(semaphores, values, count, stream);
}

/* The event is another process's, whose work may be on any card. */
CUresult on_cuIpcOpenEventHandle(CUevent *event, struct sg_cuda_ipc_event handle)
{
	CUresult result = real_cuIpcOpenEventHandle(event, handle);
	const struct sg_cuda_context *context = sg_cuda_context_of(NULL);

	if (result == CUDA_SUCCESS && context)
		sg_stamping_require(context->card);
	return result;
}
