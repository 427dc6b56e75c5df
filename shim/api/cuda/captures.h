/* The streams that are being captured into graphs. Their launches do no work. */
#pragma once

#include "api/cuda/tracking.h"

/* NULL while the process captures nothing. */
extern struct sg_cuda_capture *_Atomic sg_cuda_captures __attribute__((visibility("hidden")));

/* Asks the driver whether the stream is captured. Only the thread that uses it may ask. */
bool sg_cuda_query_capture(CUstream stream);

static inline bool sg_cuda_is_captured(CUstream stream)
{
	return sg_cuda_captures && sg_cuda_query_capture(stream);
}

/* Around the destruction of a stream, which may end a capture. */
void sg_cuda_captures_destroying(CUstream stream);
void sg_cuda_captures_destroyed(CUstream stream);

/* The rest need the lock. A stream is listed from just before its capture begins. */
bool sg_cuda_captures_have(CUstream stream);
bool sg_cuda_captures_block_legacy(const struct sg_cuda_context *context);
void sg_cuda_captures_forget(const struct sg_cuda_context *context);
