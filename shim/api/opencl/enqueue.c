/* Gets an event for each command that gives a device work, even if the program wants none. */
#include "api/opencl/timing.h"
#include "core/base/system.h"
#include "job/time/admission.h"

typedef cl_int enqueue_fn SG_ENQUEUE_PARAMETERS;

static cl_int pass_on(enqueue_fn *real, const uintptr_t *w)
{
	return real(w[0], w[1], w[2], w[3], w[4], w[5], w[6], w[7], w[8], w[9], w[10], w[11], w[12],
	            w[13]);
}

static uint64_t work_items(cl_uint dimensions, const size_t *sizes)
{
	uint64_t items = 1;

	for (cl_uint i = 0; sizes && i < dimensions; i++)
		items *= sizes[i];
	return items;
}

/*
 * The command's sg_kernel_slot. Kernels are told apart by their handle and size, and other commands
 * by their function. This follows the arguments' pointers, so the call must have succeeded.
 */
static unsigned slot_of(enqueue_fn *real, const uintptr_t *words)
{
	if (real == real_clEnqueueNDRangeKernel)
		return sg_kernel_slot(sg_mix(words[1]),
		                      work_items((cl_uint)words[2], (const size_t *)words[4]));
	if (real == real_clEnqueueTask)
		return sg_kernel_slot(sg_mix(words[1]), 1);
	return sg_kernel_slot((uintptr_t)real, 0);
}

static cl_int enqueue(enqueue_fn *real, uintptr_t *words, int event_position)
{
	cl_command_queue queue = (cl_command_queue)words[0];
	cl_event own = NULL, *program_event = (cl_event *)words[event_position];

	if (!sg_cl_queue_card(queue))
		return pass_on(real, words);
	sg_admit_if_closed(queue, sg_cl_target);
	if (!program_event)
		words[event_position] = (uintptr_t)&own;

	uint64_t enqueued_ns = sg_monotonic_ns();
	cl_int code = pass_on(real, words);

	words[event_position] = 0;
	if (code == CL_SUCCESS &&
	    (own || (program_event && real_clRetainEvent(*program_event) == CL_SUCCESS)))
		sg_cl_time_command(queue, own ?: *program_event, enqueued_ns, slot_of(real, words),
		                   false);
	return code;
}

#define ENQUEUE(name, event_position)                                                             \
	cl_int on_##name SG_ENQUEUE_PARAMETERS                                                    \
	{                                                                                         \
		uintptr_t words[] = {a0, a1, a2, a3, a4, a5, a6, a7, a8, a9, a10, a11, a12, a13}; \
                                                                                                  \
		return enqueue(real_##name, words, event_position);                               \
	}
#include "api/opencl/enqueues.def"

cl_int on_clFinish(cl_command_queue queue)
{
	cl_int code = real_clFinish(queue);

	sg_cl_collect();
	return code;
}

cl_int on_clWaitForEvents(cl_uint count, const cl_event *events)
{
	cl_int code = real_clWaitForEvents(count, events);

	sg_cl_collect();
	return code;
}
