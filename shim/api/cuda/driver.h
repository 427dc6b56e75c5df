/* libcuda's hooks, and what its wrappers share. */
#pragma once

#include "abi/cuda.h"
#include "hook/library.h"
#include "job/recorder.h"

/* Many calls differ only after their first argument, a stream. */
#define SG_STREAM_PARAMETERS \
	(CUstream stream, uintptr_t a1, uintptr_t a2, uintptr_t a3, uintptr_t a4, uintptr_t a5)

/* No call that submits work has more arguments than these. */
#define SG_WORK_PARAMETERS                                                                   \
	(uintptr_t a0, uintptr_t a1, uintptr_t a2, uintptr_t a3, uintptr_t a4, uintptr_t a5, \
	 uintptr_t a6, uintptr_t a7, uintptr_t a8, uintptr_t a9, uintptr_t a10)

/* In a function whose name ends in _ptsz or _ptds, stream 0 is the calling thread's own. */
#define SG_PER_THREAD(stream) ((CUstream)(stream) ?: CU_STREAM_PER_THREAD)

/* Calls that make or update an executable graph differ only after these two arguments. */
#define SG_INSTANTIATE_PARAMETERS \
	(void *executable, void *source, uintptr_t a2, uintptr_t a3, uintptr_t a4)

#define SG_HOOKS "api/cuda/hooks.def"
#include "api/declare_hooks.h"

extern struct sg_library sg_libcuda;

/* NULL if the driver does not describe the device. */
struct sg_card *sg_cuda_card(CUdevice device);

/* SG_UNKNOWN before cuInit. */
int sg_cuda_device_count(void);

/* Makes the call in the relaxed capture mode, so that it cannot ruin another thread's capture. */
#define SG_CUDA_RELAXED(call)                                   \
	do {                                                    \
		int mode_ = CU_STREAM_CAPTURE_MODE_RELAXED;     \
                                                                \
		real_cuThreadExchangeStreamCaptureMode(&mode_); \
		(call);                                         \
		real_cuThreadExchangeStreamCaptureMode(&mode_); \
	} while (0)
