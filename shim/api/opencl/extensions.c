/* Function pointers that a driver hands out itself, which would bypass the loader's wrappers. */
#include <string.h>

#include "api/opencl/timing.h"
#include "core/base/system.h"
#include "hook/thread.h"
#include "job/time/admission.h"

#define CREATE_QUEUE "clCreateCommandQueueWithPropertiesKHR"
#define ENQUEUE_BUFFER "clEnqueueCommandBufferKHR"
#define MOST_DRIVERS 4

typedef cl_int enqueue_buffer_fn(cl_uint queue_count, cl_command_queue *queues, void *buffer,
                                 cl_uint wait_count, const cl_event *waits, cl_event *event);

static cl_command_queue create_queue(cl_context context, cl_device_id device,
                                     const cl_ulong *properties, cl_int *code)
{
	cl_platform_id platform = NULL;

	if (device)
		real_clGetDeviceInfo(device, CL_DEVICE_PLATFORM, sizeof(cl_platform_id), &platform,
		                     NULL);

	sg_cl_create_queue_fn *real =
		platform ? real_clGetExtensionFunctionAddressForPlatform(platform, CREATE_QUEUE)
			 : NULL;

	if (!real)
		return sg_opencl_fail(CL_INVALID_DEVICE, code);
	return sg_cl_create_queue(CREATE_QUEUE, real, context, device, properties, code);
}

/* A command buffer does not tell which driver made it, so each driver gets its own wrapper. */
static enqueue_buffer_fn *_Atomic real_enqueue_buffer[MOST_DRIVERS];

/*
 * A command buffer does not tell its queue either, so the gate uses the queue of the thread's
 * previous buffer. That queue may have been released, and must not be passed to OpenCL.
 */
static SG_THREAD_LOCAL cl_command_queue latest_buffer_queue;

/* On PoCL the event only marks the buffer's end, so its own start cannot be trusted. */
static cl_int time_buffer(cl_int code, void *buffer, cl_event own, cl_event *program_event,
                          uint64_t enqueued_ns, cl_uint wait_count)
{
	cl_command_queue queue = NULL;

	if (code != CL_SUCCESS || !own)
		return code;
	if (program_event && real_clRetainEvent(own) == CL_SUCCESS)
		*program_event = own;
	real_clGetEventInfo(own, CL_EVENT_COMMAND_QUEUE, sizeof(cl_command_queue), &queue, NULL);
	latest_buffer_queue = queue;
	sg_cl_time_command(queue, own, enqueued_ns, sg_kernel_slot((uintptr_t)buffer, 0),
	                   wait_count == 0);
	return code;
}

#define DEFINE_ENQUEUE_BUFFER(n)                                                                  \
	static cl_int enqueue_buffer_##n(cl_uint queue_count, cl_command_queue *queues,           \
	                                 void *buffer, cl_uint wait_count, const cl_event *waits, \
	                                 cl_event *event)                                         \
	{                                                                                         \
		sg_admit_if_closed(queue_count &&queues ? *queues : latest_buffer_queue,          \
		                   sg_cl_queue_card);                                             \
                                                                                                  \
		uint64_t enqueued_ns = sg_monotonic_ns();                                         \
		cl_event own = NULL;                                                              \
		cl_int code = real_enqueue_buffer[n](queue_count, queues, buffer, wait_count,     \
		                                     waits, &own);                                \
                                                                                                  \
		return time_buffer(code, buffer, own, event, enqueued_ns, wait_count);            \
	}

DEFINE_ENQUEUE_BUFFER(0)
DEFINE_ENQUEUE_BUFFER(1)
DEFINE_ENQUEUE_BUFFER(2)
DEFINE_ENQUEUE_BUFFER(3)

static void *wrap_enqueue_buffer(enqueue_buffer_fn *real)
{
	enqueue_buffer_fn *const wrappers[MOST_DRIVERS] = {enqueue_buffer_0, enqueue_buffer_1,
	                                                   enqueue_buffer_2, enqueue_buffer_3};

	for (int i = 0; i < MOST_DRIVERS; i++) {
		enqueue_buffer_fn *found = NULL;

		if (atomic_compare_exchange_strong(&real_enqueue_buffer[i], &found, real) ||
		    found == real)
			return wrappers[i];
	}
	return real;
}

static void *wrap(const char *name, void *function)
{
	if (!function)
		return NULL;
	if (strcmp(name, CREATE_QUEUE) == 0 && real_clGetExtensionFunctionAddressForPlatform)
		return create_queue;
	if (strcmp(name, ENQUEUE_BUFFER) == 0)
		return wrap_enqueue_buffer(function);

	/* The loader's function of that name finds the same driver through its arguments. */
	return sg_opencl_wrapper(name) ?: function;
}

void *on_clGetExtensionFunctionAddress(const char *name)
{
	return wrap(name, real_clGetExtensionFunctionAddress(name));
}

void *on_clGetExtensionFunctionAddressForPlatform(cl_platform_id platform, const char *name)
{
	return wrap(name, real_clGetExtensionFunctionAddressForPlatform(platform, name));
}
