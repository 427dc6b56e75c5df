#include "api/cuda/tracking.h"

#include <stdlib.h>

#include "api/cuda/captures.h"
#include "api/cuda/watches.h"
#include "job/time/card_time.h"
#include "job/time/gate.h"

static void forget_in_child(void)
{
	sg_cuda_contexts = sg_cuda_only_context = NULL;
	sg_cuda_captures = NULL;
}

struct sg_mutex sg_cuda_lock = SG_MUTEX(forget_in_child);
struct sg_cuda_context *_Atomic sg_cuda_contexts, *_Atomic sg_cuda_only_context;

/* ---- Contexts ---- */

struct sg_cuda_context *sg_cuda_context_find(CUcontext handle)
{
	struct sg_cuda_context *context = handle ? sg_cuda_contexts : NULL;

	while (context && context->handle != handle)
		context = context->next;
	return context;
}

static struct sg_cuda_context *find_primary(CUdevice device)
{
	struct sg_cuda_context *context = sg_cuda_contexts;

	while (context && !(context->kind == SG_PRIMARY_CONTEXT && context->device == device))
		context = context->next;
	return context;
}

bool sg_cuda_can_ask_legacy(const struct sg_cuda_context *context)
{
	/* A green context may be current on only one thread. */
	return context->kind != SG_GREEN_CONTEXT && !sg_cuda_captures_block_legacy(context);
}

void sg_cuda_update_gate(void)
{
	bool has_hidden = false;

	for (const struct sg_cuda_context *each = sg_cuda_contexts; each; each = each->next)
		has_hidden |= each->handle && !sg_cuda_can_ask_legacy(each);
	sg_gate_set(SG_GATE_HIDDEN_STREAMS, has_hidden);
}

/* False if memory ran out. */
static bool list_context(CUcontext handle, CUdevice device, enum sg_cuda_context_kind kind,
                         struct sg_card *card)
{
	SG_LOCKED(&sg_cuda_lock);
	struct sg_cuda_context *context = kind == SG_PRIMARY_CONTEXT ? find_primary(device) : NULL;

	for (struct sg_cuda_context *each = sg_cuda_contexts; each && !context; each = each->next)
		context = each->handle ? NULL : each;
	if (!context) {
		if (!(context = calloc(1, sizeof *context)))
			return false;
		context->next = sg_cuda_contexts;
		sg_cuda_contexts = context;
	}
	context->device = device;
	context->kind = kind;
	context->card = card;
	context->handle = handle;
	sg_cuda_only_context = sg_cuda_contexts->next ? NULL : context;
	sg_cuda_update_gate();
	return true;
}

/* Events, peer copies and shared memory all let one card's work wait for another's. */
static void note_other_cards(struct sg_card *card)
{
	for (const struct sg_cuda_context *each = sg_cuda_contexts; each; each = each->next)
		if (each->handle && each->card != card) {
			sg_stamping_require(each->card);
			sg_stamping_require(card);
		}
}

void sg_cuda_context_add(CUcontext context, CUdevice device, enum sg_cuda_context_kind kind)
{
	struct sg_card *card = sg_cuda_card(device);

	if (!card)
		return;
	sg_library_pin(&sg_libcuda);
	if (sg_cuda_probe_start() && list_context(context, device, kind, card))
		note_other_cards(card);
	else
		sg_busy_time_give_up(card);
}

CUcontext sg_cuda_primary_context(CUdevice device)
{
	SG_LOCKED(&sg_cuda_lock);
	const struct sg_cuda_context *context = find_primary(device);

	return context ? context->handle : NULL;
}

void sg_cuda_context_hold(CUcontext handle)
{
	SG_LOCKED(&sg_cuda_lock);
	struct sg_cuda_context *context = sg_cuda_context_find(handle);

	if (!context)
		return;
	if (!context->holds)
		SG_CUDA_RELAXED(context->was_busy_when_held = sg_cuda_is_busy(context));
	context->holds++;
}

void sg_cuda_context_release(CUcontext handle, bool was_destroyed)
{
	SG_LOCKED(&sg_cuda_lock);
	struct sg_cuda_context *context = sg_cuda_contexts;

	/* Another thread may already have a new context at the same address. */
	while (context && (context->handle != handle || !context->holds))
		context = context->next;
	if (!context)
		return;
	context->holds--;
	if (!was_destroyed)
		return;
	SG_HASH_FREE(context->streams);
	sg_cuda_watches_forget(context);
	sg_cuda_captures_forget(context);
	if (context->kind != SG_PRIMARY_CONTEXT && !context->holds)
		context->handle = NULL;
	sg_cuda_update_gate();
}

/* ---- Streams ---- */

const void *sg_cuda_thread_of(CUstream stream)
{
	static SG_THREAD_LOCAL char marker;

	return stream == CU_STREAM_PER_THREAD ? &marker : NULL;
}

bool sg_cuda_stream_has_work(CUstream stream)
{
	CUresult state;

	SG_CUDA_RELAXED(state = real_cuStreamQuery(stream));
	return state == CUDA_ERROR_NOT_READY;
}

struct sg_cuda_stream *sg_cuda_stream_find(const struct sg_cuda_context *context, CUstream handle)
{
	struct sg_cuda_stream *stream;

	HASH_FIND_PTR(context->streams, &handle, stream);
	return stream;
}

static bool list_stream(struct sg_cuda_context *context, CUstream handle, unsigned flags)
{
	struct sg_cuda_stream *stream = malloc(sizeof *stream);
	SG_LOCKED(&sg_cuda_lock);

	if (!stream)
		return false;
	*stream = (struct sg_cuda_stream){.handle = handle,
	                                  .is_blocking = !(flags & CU_STREAM_NON_BLOCKING),
	                                  .epoch = context->card->time->estimate.epoch};
	HASH_ADD_PTR(context->streams, handle, stream);
	if (SG_HASH_ADDED(stream))
		return true;
	free(stream);
	return false;
}

void sg_cuda_stream_add(CUstream handle, unsigned flags)
{
	struct sg_cuda_context *context = sg_cuda_context_of(handle);

	if (context && !list_stream(context, handle, flags))
		sg_busy_time_give_up(context->card);
}

void sg_cuda_stream_remove(struct sg_cuda_context *context, CUstream handle)
{
	SG_LOCKED(&sg_cuda_lock);
	struct sg_cuda_stream *stream = sg_cuda_stream_find(context, handle);

	if (stream)
		HASH_DEL(context->streams, stream);
	free(stream);
}
