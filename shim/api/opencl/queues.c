/* Creates command queues with profiling on, and hides that from a program that did not ask. */
#include <string.h>

#include "api/opencl/timing.h"
#include "api/opencl/view.h"
#include "core/base/text.h"
#include "job/time/card_time.h"

static struct sg_card *card_for(cl_device_id id, cl_ulong flags)
{
	const struct sg_cl_device *device = sg_cl_device(id);

	return device && !device->is_on_rocr && !(flags & CL_QUEUE_ON_DEVICE) ? device->card : NULL;
}

static cl_command_queue register_queue(cl_command_queue queue, struct sg_card *card, cl_ulong flags,
                                       const struct sg_cl_requested_properties *requested)
{
	if (!queue)
		return NULL;
	if (card && !(flags & CL_QUEUE_PROFILING_ENABLE) && !requested->hides_profiling) {
		sg_busy_time_give_up(card);
		card = NULL;
	}
	sg_cl_queue_add(queue, card, !(flags & CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE), requested);
	return queue;
}

cl_command_queue on_clCreateCommandQueue(cl_context context, cl_device_id device, cl_ulong flags,
                                         cl_int *code)
{
	struct sg_card *card = card_for(device, flags);
	struct sg_cl_requested_properties requested = {0};
	cl_command_queue queue = NULL;

	if (!sg_cl_guard_device("clCreateCommandQueue", device))
		return sg_opencl_fail(CL_INVALID_DEVICE, code);
	if (card && !(flags & CL_QUEUE_PROFILING_ENABLE))
		queue = real_clCreateCommandQueue(context, device,
		                                  flags | CL_QUEUE_PROFILING_ENABLE, code);
	requested.hides_profiling = queue != NULL;
	return register_queue(queue ?: real_clCreateCommandQueue(context, device, flags, code),
	                      card, flags, &requested);
}

static cl_ulong flags_in(const cl_ulong *properties)
{
	for (; properties && *properties; properties += 2)
		if (*properties == CL_QUEUE_PROPERTIES)
			return properties[1];
	return 0;
}

/*
 * Copies the properties to `changed` with profiling on, and saves the original list in `requested`.
 * False if the list is too long.
 */
static bool add_profiling(const cl_ulong *properties, struct sg_cl_requested_properties *requested,
                          cl_ulong *changed)
{
	size_t used = 2, i = 0;

	changed[0] = CL_QUEUE_PROPERTIES;
	changed[1] = flags_in(properties) | CL_QUEUE_PROFILING_ENABLE;
	for (; properties && properties[i]; i += 2) {
		if (i + 4 >= SG_COUNT(requested->properties))
			return false;
		if (properties[i] != CL_QUEUE_PROPERTIES) {
			changed[used++] = properties[i];
			changed[used++] = properties[i + 1];
		}
	}
	changed[used] = 0;
	if (properties) {
		requested->property_count = i + 1;
		memcpy(requested->properties, properties,
		       requested->property_count * sizeof *properties);
	}
	return true;
}

cl_command_queue sg_cl_create_queue(const char *name, sg_cl_create_queue_fn *real,
                                    cl_context context, cl_device_id device,
                                    const cl_ulong *properties, cl_int *code)
{
	cl_ulong flags = flags_in(properties);
	struct sg_card *card = card_for(device, flags);
	struct sg_cl_requested_properties requested = {0};
	cl_ulong changed[SG_COUNT(requested.properties)];
	cl_command_queue queue = NULL;

	if (!sg_cl_guard_device(name, device))
		return sg_opencl_fail(CL_INVALID_DEVICE, code);
	if (card && !(flags & CL_QUEUE_PROFILING_ENABLE) &&
	    add_profiling(properties, &requested, changed))
		queue = real(context, device, changed, code);
	requested.hides_profiling = queue != NULL;
	return register_queue(queue ?: real(context, device, properties, code), card, flags,
	                      &requested);
}

cl_command_queue on_clCreateCommandQueueWithProperties(cl_context context, cl_device_id device,
                                                       const cl_ulong *properties, cl_int *code)
{
	return sg_cl_create_queue("clCreateCommandQueueWithProperties",
	                          real_clCreateCommandQueueWithProperties, context, device,
	                          properties, code);
}

cl_int on_clGetCommandQueueInfo(cl_command_queue queue, cl_uint question, size_t room, void *answer,
                                size_t *size)
{
	struct sg_cl_requested_properties requested;
	size_t unused;

	if (question == CL_QUEUE_PROPERTIES_ARRAY &&
	    sg_cl_queue_requested_properties(queue, &requested) &&
	    real_clGetCommandQueueInfo(queue, question, 0, NULL, &unused) == CL_SUCCESS)
		return sg_opencl_answer(requested.properties,
		                        requested.property_count * sizeof(cl_ulong), room, answer,
		                        size);

	cl_int code = real_clGetCommandQueueInfo(queue, question, room, answer, size);

	if (code == CL_SUCCESS && answer && question == CL_QUEUE_PROPERTIES &&
	    sg_cl_queue_requested_properties(queue, &requested))
		*(cl_ulong *)answer &= ~(cl_ulong)CL_QUEUE_PROFILING_ENABLE;
	return code;
}

cl_int on_clGetEventProfilingInfo(cl_event event, cl_uint question, size_t room, void *answer,
                                  size_t *size)
{
	struct sg_cl_requested_properties requested;
	cl_command_queue queue = NULL;

	if (event)
		real_clGetEventInfo(event, CL_EVENT_COMMAND_QUEUE, sizeof(cl_command_queue), &queue,
		                    NULL);
	if (queue && sg_cl_queue_requested_properties(queue, &requested))
		return CL_PROFILING_INFO_NOT_AVAILABLE;
	return real_clGetEventProfilingInfo(event, question, room, answer, size);
}
