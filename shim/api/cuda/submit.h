/* What a call that gives a stream work does while the gate is closed. */
#pragma once

#include "api/cuda/tracking.h"

/* In place of an sg_kernel_slot, for work that is mostly a wait for the host or another card. */
#define SG_UNTIMED (~0U)

struct sg_cuda_submission {
	struct sg_cuda_context *context;
	CUstream stream;
	unsigned slot;
	bool wants_stamp; /* it was chosen to be timed */
	struct sg_cuda_watch *stamp;
};

/* The CUDA submission that this thread is holding back at the gate, or NULL. */
extern SG_THREAD_LOCAL const struct sg_cuda_submission *sg_cuda_held_submission
	__attribute__((visibility("hidden")));

/* Around the call. The second is needed only if the first returns true, and it returns `result`. */
bool sg_cuda_submit_begin(struct sg_cuda_submission *submission, CUstream stream, unsigned slot);
CUresult sg_cuda_submit_end(const struct sg_cuda_submission *submission, CUresult result);

#define SG_CUDA_SUBMIT(stream, slot, call)                                   \
	({                                                                   \
		struct sg_cuda_submission submission_;                       \
                                                                             \
		sg_cuda_submit_begin(&submission_, (CUstream)(stream), slot) \
			? sg_cuda_submit_end(&submission_, call)             \
			: (call);                                            \
	})
