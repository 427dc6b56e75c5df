/*
 * The contexts, streams and captures that exist. Asking libcuda about a dead context or stream
 * crashes, and asking about a captured stream ruins the capture.
 *
 * While one thread is in a blocking call, most calls on its context wait for it. Queries never do.
 * So only queries are made under `sg_cuda_lock`, and only the program's threads make other calls.
 */
#pragma once

#include "api/cuda/driver.h"
#include "core/base/hash.h"
#include "hook/thread.h"

enum sg_cuda_context_kind { SG_PRIMARY_CONTEXT, SG_CREATED_CONTEXT, SG_GREEN_CONTEXT };

struct sg_cuda_stream {
	CUstream handle;
	bool is_blocking; /* the legacy stream waits for it */
	unsigned epoch;   /* see job/time/estimate.h. Blocking streams use `legacy_epoch`. */
	UT_hash_handle hh;
};

/* Never freed, so that a launch can find it without the lock. */
struct sg_cuda_context {
	_Atomic CUcontext handle; /* NULL while the entry is free */
	CUdevice device;
	enum sg_cuda_context_kind kind;
	struct sg_card *card;
	struct sg_cuda_context *next;

	int holds, drains; /* calls under way that may destroy it, and that synchronize it */
	bool was_busy_when_held;
	unsigned legacy_epoch;
	struct sg_cuda_stream *streams;
	struct sg_cuda_watch *watches, *spare_watches;
	int stamp_count;
};

#pragma GCC visibility push(hidden)
extern struct sg_mutex sg_cuda_lock;
extern struct sg_cuda_context *_Atomic sg_cuda_contexts;
extern struct sg_cuda_context *_Atomic sg_cuda_only_context; /* NULL once there were two */
#pragma GCC visibility pop

void sg_cuda_context_add(CUcontext context, CUdevice device, enum sg_cuda_context_kind kind);

/* The device's primary context, or NULL if the program never retained it. */
CUcontext sg_cuda_primary_context(CUdevice device);

/*
 * These go around a call that may destroy the context, and keep the meter from querying it
 * meanwhile. A destroyed primary context stays listed, as it may be started again.
 */
void sg_cuda_context_hold(CUcontext context);
void sg_cuda_context_release(CUcontext context, bool was_destroyed);

struct sg_cuda_context *sg_cuda_context_find(CUcontext handle);

/* NULL if it is not known. */
static inline struct sg_cuda_context *sg_cuda_context_of(CUstream stream)
{
	struct sg_cuda_context *only = sg_cuda_only_context;
	CUcontext handle = NULL;

	if (only)
		return only;
	if (real_cuStreamGetCtx)
		real_cuStreamGetCtx(stream, &handle);
	return sg_cuda_context_find(handle);
}

static inline bool sg_cuda_is_default_stream(CUstream stream)
{
	return (uintptr_t)stream <= (uintptr_t)CU_STREAM_PER_THREAD;
}

/*
 * Every thread's per-thread stream has the same handle. For that stream this gives a value that is
 * unique to the calling thread, and for any other NULL.
 */
const void *sg_cuda_thread_of(CUstream stream);

/* For a stream that is not captured. */
bool sg_cuda_stream_has_work(CUstream stream);

void sg_cuda_stream_add(CUstream stream, unsigned flags);
void sg_cuda_stream_remove(struct sg_cuda_context *context, CUstream stream);

/* These need the lock. The first gives NULL for a default stream. */
struct sg_cuda_stream *sg_cuda_stream_find(const struct sg_cuda_context *context, CUstream stream);

/* Whether the meter can query the legacy stream, which answers for all blocking streams too. */
bool sg_cuda_can_ask_legacy(const struct sg_cuda_context *context);

/*
 * Keeps the gate closed while some context's legacy stream cannot be queried. Launches then record
 * events, which the meter queries instead.
 */
void sg_cuda_update_gate(void);

/* ---- probe.c ---- */

#define SG_CUDA_DRAIN_POLL_NS (100 * SG_US)

/* False if the driver lacks a function that the probe needs. */
bool sg_cuda_probe_start(void);

/* Needs `sg_cuda_lock`, and the relaxed capture mode. */
bool sg_cuda_is_busy(struct sg_cuda_context *context);

/* The same for all contexts, and it needs neither. */
bool sg_cuda_has_work(void);

/* Waits for the current context's work, unless a capture is going on, which that would ruin. */
void sg_cuda_drain(void);
