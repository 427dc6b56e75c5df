#include "api/cuda/submit.h"

#include "api/cuda/captures.h"
#include "api/cuda/watches.h"
#include "job/time/admission.h"
#include "job/time/gate.h"
#include "job/time/meter.h"

/* A smaller copy or fill takes less time than its launch. */
#define SMALLEST_TIMED_BYTES (64 * 1024)

SG_THREAD_LOCAL const struct sg_cuda_submission *sg_cuda_held_submission;

bool sg_cuda_submit_begin(struct sg_cuda_submission *submission, CUstream stream, unsigned slot)
{
	if (sg_gate_is_closed & SG_GATE_METER_IDLE)
		sg_meter_wake();

	struct sg_cuda_context *context = sg_cuda_context_of(stream);

	if (!context || sg_cuda_is_captured(stream))
		return false;

	struct sg_card *card = context->card;

	submission->context = context;
	submission->stream = stream;
	submission->slot = slot;
	sg_cuda_held_submission = submission;
	sg_admit(card);
	sg_cuda_held_submission = NULL;
	if (!(card->time->billing.methods & SG_SAMPLED))
		sg_busy_time_begin(card, SG_SAMPLED);
	submission->wants_stamp =
		slot != SG_UNTIMED && sg_estimate_launch(&card->time->estimate, slot);
	if (submission->wants_stamp)
		submission->stamp = sg_cuda_stamp_begin(context, stream, slot);
	return submission->wants_stamp || sg_gate_is_closed & SG_GATE_HIDDEN_STREAMS;
}

static bool is_hidden(const struct sg_cuda_submission *submission)
{
	SG_LOCKED(&sg_cuda_lock);

	return sg_cuda_is_default_stream(submission->stream) &&
	       !sg_cuda_can_ask_legacy(submission->context);
}

CUresult sg_cuda_submit_end(const struct sg_cuda_submission *submission, CUresult result)
{
	struct sg_cuda_context *context = submission->context;

	if (submission->wants_stamp && submission->stamp) {
		sg_cuda_stamp_end(context, submission->stamp, result == CUDA_SUCCESS);
		return result;
	}
	if (submission->wants_stamp)
		sg_estimate_skip_stamp(&context->card->time->estimate, submission->slot);
	if (is_hidden(submission))
		sg_cuda_watch(context, submission->stream, SG_WATCH_TAIL);
	return result;
}

/*
 * Most launches need only be counted. This counts such a launch and returns true, or else does
 * nothing. It calls no function, so that its caller need not save the launch's arguments.
 */
static inline __attribute__((always_inline)) bool count_plain_launch(unsigned slot)
{
	const struct sg_cuda_context *context = sg_cuda_only_context;

	if (!context || sg_cuda_captures ||
	    sg_gate_is_closed & (SG_GATE_METER_IDLE | SG_GATE_HIDDEN_STREAMS))
		return false;

	struct sg_card_time *time = context->card->time;

	if (!(time->billing.methods & SG_SAMPLED) || !sg_admission_is_immediate(time) ||
	    (slot != SG_UNTIMED && !sg_estimate_unstamped_launch(&time->estimate, slot)))
		return false;
	sg_admission_count(time);
	return true;
}

/* ---- The macros that submits.def uses ---- */

#define KERNEL(function, x, y, z)             \
	sg_kernel_slot((uintptr_t)(function), \
	               (uint64_t)(unsigned)(x) * (unsigned)(y) * (unsigned)(z))
#define BYTES(count) ((count) < SMALLEST_TIMED_BYTES ? SG_UNTIMED : sg_kernel_slot(self, count))
#define UNSIZED sg_kernel_slot(self, 0)

static const struct sg_cuda_launch_config *config_at(uintptr_t address)
{
	static const struct sg_cuda_launch_config none;

	return address ? (const struct sg_cuda_launch_config *)address : &none;
}

#define CONFIG_STREAM(config) config_at(config)->stream
#define CONFIG_KERNEL(config, function)                                          \
	KERNEL(function, config_at(config)->grid[0], config_at(config)->grid[1], \
	       config_at(config)->grid[2])

#define ARGUMENTS (a0, a1, a2, a3, a4, a5, a6, a7, a8, a9, a10)
#define GATE_WORK(name, stream, slot)                                                              \
	static __attribute__((noinline)) CUresult submit_##name SG_WORK_PARAMETERS                 \
	{                                                                                          \
		uintptr_t self __attribute__((unused)) = (uintptr_t)real_##name;                   \
                                                                                                   \
		return SG_CUDA_SUBMIT(stream, slot, real_##name ARGUMENTS);                        \
	}                                                                                          \
                                                                                                   \
	CUresult on_##name SG_WORK_PARAMETERS                                                      \
	{                                                                                          \
		uintptr_t self __attribute__((unused)) = (uintptr_t)real_##name;                   \
                                                                                                   \
		return count_plain_launch(slot) ? real_##name ARGUMENTS : submit_##name ARGUMENTS; \
	}
#define GUARD_GATE_WORK(name, shape, stream, slot) GATE_WORK(name, stream, slot)
#include "api/cuda/submits.def"
