/*
 * A watch is an event of our own in one of the program's streams, which the meter queries.
 * Recording an event can block, so only the program's threads do it, next to a call of their own
 * that could block as long.
 */
#pragma once

#include "api/cuda/tracking.h"

enum sg_cuda_watch_kind {
	SG_WATCH_TAIL,  /* the end of a stream that cannot be asked */
	SG_WATCH_MARK,  /* the end of the work so far; see job/time/probe.h */
	SG_WATCH_STAMP, /* two timed events around a launch */
};

/* Watches the stream's work so far. It replaces the stream's last watch of that kind. */
void sg_cuda_watch(struct sg_cuda_context *context, CUstream stream, enum sg_cuda_watch_kind kind);

/* Around a launch. The first gives NULL if too many stamps are under way. */
struct sg_cuda_watch *sg_cuda_stamp_begin(struct sg_cuda_context *context, CUstream stream,
                                          unsigned slot);
void sg_cuda_stamp_end(struct sg_cuda_context *context, struct sg_cuda_watch *watch,
                       bool was_launched);

/* The rest need the lock. This one ends the completed watches, and says whether any is left. */
bool sg_cuda_watches_poll(struct sg_cuda_context *context);

/*
 * A mark's event is recorded only in the launching stream. For the other streams, the watches that
 * are pending when the mark is set count as part of it.
 */
void sg_cuda_watches_mark(struct sg_cuda_context *context);
bool sg_cuda_watches_are_behind_mark(struct sg_cuda_context *context);

/* When the context has been destroyed, and its events with it. */
void sg_cuda_watches_forget(struct sg_cuda_context *context);
