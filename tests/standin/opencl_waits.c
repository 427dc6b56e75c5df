/*
 * The stand-in's other ways to wait. Each command is a kernel of no length. The engine runs a
 * process's work in order, so that is all a wait list needs.
 */
#include <pthread.h>
#include <stdlib.h>

#include "opencl.h"
#include "util.h"

#define UNUSED __attribute__((unused))

static cl_kernel empty_kernel;

static cl_int wait_for_events(cl_uint count, const cl_event *events)
{
	for (cl_uint i = 0; i < count;) {
		cl_int status;

		dispatch.clGetEventInfo(events[i], CL_EVENT_COMMAND_EXECUTION_STATUS, sizeof status,
		                        &status, NULL);
		if (status == CL_COMPLETE)
			i++;
		else
			sleep_until(now_ns() + 20 * US);
	}
	return CL_SUCCESS;
}

static cl_int enqueue_marker(cl_command_queue queue, cl_uint count, const cl_event *waits,
                             cl_event *event)
{
	return dispatch.clEnqueueNDRangeKernel(queue, empty_kernel, 1, NULL, NULL, NULL, count,
	                                       waits, event);
}

static cl_int read_buffer(cl_command_queue queue, UNUSED cl_mem buffer, cl_bool blocks,
                          UNUSED size_t offset, UNUSED size_t size, UNUSED void *host,
                          cl_uint count, const cl_event *waits, cl_event *wanted)
{
	cl_event event;

	enqueue_marker(queue, count, waits, &event);
	if (wanted)
		*wanted = event;
	return wait_for_events(blocks ? 1 : 0, &event);
}

static void *map_buffer(cl_command_queue queue, cl_mem buffer, cl_bool blocks,
                        UNUSED cl_map_flags flags, size_t offset, size_t size, cl_uint count,
                        const cl_event *waits, cl_event *event, cl_int *code)
{
	read_buffer(queue, buffer, blocks, offset, size, NULL, count, waits, event);
	return made(zalloc(size), code);
}

static cl_int unmap_buffer(cl_command_queue queue, UNUSED cl_mem buffer, void *host, cl_uint count,
                           const cl_event *waits, cl_event *event)
{
	free(host);
	return enqueue_marker(queue, count, waits, event);
}

struct callback {
	cl_event event;
	void (*notify)(cl_event event, cl_int status, void *data);
	void *data;
};

static void *call_when_complete(void *argument)
{
	struct callback *callback = argument;

	wait_for_events(1, &callback->event);
	callback->notify(callback->event, CL_COMPLETE, callback->data);
	free(callback);
	return NULL;
}

static cl_int set_callback(cl_event event, cl_int status, void (*notify)(cl_event, cl_int, void *),
                           void *data)
{
	pthread_t thread;

	if (status != CL_COMPLETE)
		return CL_INVALID_VALUE;

	struct callback *callback = zalloc(sizeof *callback);

	*callback = (struct callback){event, notify, data};
	if (pthread_create(&thread, NULL, call_when_complete, callback) != 0)
		fatal("cannot start a callback's thread");
	pthread_detach(thread);
	return CL_SUCCESS;
}

/* Constructors run in the order of linking, so opencl.c has filled the table by now. */
__attribute__((constructor)) static void dispatch_waits(void)
{
	empty_kernel = dispatch.clCreateKernel(NULL, NULL, NULL);
	dispatch.clWaitForEvents = wait_for_events;
	dispatch.clEnqueueMarkerWithWaitList = enqueue_marker;
	dispatch.clEnqueueReadBuffer = read_buffer;
	dispatch.clEnqueueMapBuffer = map_buffer;
	dispatch.clEnqueueUnmapMemObject = unmap_buffer;
	dispatch.clSetEventCallback = set_callback;
}
