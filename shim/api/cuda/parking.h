/* CUDA's part in lending memory: it parks the process, and fences its allocations. */
#pragma once

#include "api/cuda/driver.h"
#include "job/memory/overhead.h"

/* ---- parking.c ---- */

/* While this is set, no call may reach libcuda. It changes under `sg_cuda_lock`. */
extern atomic_bool sg_cuda_is_parked __attribute__((visibility("hidden")));

/* After all other wrappers are bound. */
void sg_cuda_parking_bind(struct sg_binder *binder);

/* The process has done something that rules parking out for good. */
void sg_cuda_parking_forbid(enum sg_parking obstacle);

/* What libcuda's ioctl becomes while it moves the process's memory; else NULL. */
extern sg_ioctl_fn *_Atomic sg_cuda_moving_ioctl __attribute__((visibility("hidden")));

/* ---- every_call.c ---- */

void sg_cuda_gate_exports(struct sg_binder *binder);

/* For a function that cuGetProcAddress has given, which need not be an export. */
void *sg_cuda_gate_function(const char *name, void *address);

/* Call it as late as can be, so that the runtimes' exit handlers run after ours. */
void sg_cuda_gate_watch_exit(void);

/* ---- fence.c ---- */

/* Lets job/memory/room.h measure NVIDIA's cards and fence them. */
void sg_cuda_fence_prepare(void);

/* What NVIDIA's other libraries get in place of ioctl; NULL for any other name. */
void *sg_cuda_fence_import(const char *name);

/* The C library's ioctl. Set before any of ours is handed out. */
extern sg_ioctl_fn *sg_cuda_plain_ioctl __attribute__((visibility("hidden")));
