/* Asks libcuda whether a context has unfinished work. The wrappers tell it which contexts exist. */
#ifndef SG_API_CUDA_PROBE_H
#define SG_API_CUDA_PROBE_H

#include <stdbool.h>

#include "abi/cuda.h"

#define SG_CUDA_DRAIN_POLL_NS (100 * SG_US)

enum sg_cuda_context_kind { SG_PRIMARY_CONTEXT, SG_CREATED_CONTEXT, SG_GREEN_CONTEXT };

void sg_cuda_context_add(CUcontext context, CUdevice device, enum sg_cuda_context_kind kind);

/* The device's primary context, or NULL if the program never retained it. */
CUcontext sg_cuda_primary_context(CUdevice device);

/*
 * These go around a call that may destroy the context, and keep the meter from querying it
 * meanwhile. A destroyed primary context stays listed, as it may be started again.
 */
void sg_cuda_context_hold(CUcontext context);
void sg_cuda_context_release(CUcontext context, bool was_destroyed);

struct sg_cuda_context;

/* False if the driver lacks a function that the probe needs. */
bool sg_cuda_probe_start(void);

/* Needs `sg_cuda_lock`, and the relaxed capture mode. */
bool sg_cuda_is_busy(struct sg_cuda_context *context);

/* Waits for the current context's work, unless a capture is going on, which that would ruin. */
void sg_cuda_drain(void);

#endif
