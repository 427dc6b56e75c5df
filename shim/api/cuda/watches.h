/*
 * Events of our own in the program's streams. A program's thread records them, next to a call of
 * its own that could wait as long, and the meter asks about them.
 */
#ifndef SG_API_CUDA_WATCHES_H
#define SG_API_CUDA_WATCHES_H

#include "api/cuda/tracking.h"

enum sg_cuda_watch_kind {
	SG_WATCH_TAIL,  /* the end of a stream that cannot be asked */
	SG_WATCH_MARK,  /* see job/meter.h */
	SG_WATCH_STAMP, /* two timed events around a launch */
};

/* Watches the stream's work so far. It replaces the stream's last watch of that kind. */
void sg_cuda_watch(struct sg_cuda_context *context, CUstream stream, enum sg_cuda_watch_kind kind);

/* Around a launch. The first gives NULL if too many stamps are under way. */
struct sg_cuda_watch *sg_cuda_stamp_begin(struct sg_cuda_context *context, CUstream stream,
                                          unsigned slot);
void sg_cuda_stamp_end(struct sg_cuda_context *context, struct sg_cuda_watch *watch,
                       bool was_launched);

/* The rest need the lock. This ends those that are done, and says whether any is left. */
bool sg_cuda_watches_poll(struct sg_cuda_context *context);

/* A mark is in one stream. The stamps that are under way when it is set stand in for the others. */
void sg_cuda_watches_mark(struct sg_cuda_context *context);
bool sg_cuda_watches_are_behind_mark(struct sg_cuda_context *context);

/* When the context has been destroyed, and its events with it. */
void sg_cuda_watches_forget(struct sg_cuda_context *context);

#endif
