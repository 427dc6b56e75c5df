/* Every way in which OpenCL hands out a device, filtered by the view. */
#include <string.h>

#include "api/opencl/view.h"
#include "job/job.h"

#define MOST_HANDLES 1024

struct handles {
	cl_uint count;
	void *at[MOST_HANDLES];
};

/*
 * Drops the hidden handles and sorts the rest by rank, keeping the order of equals. Returns whether
 * any handle was hidden or is the slot's.
 */
static bool filter_and_sort(struct handles *list, int (*rank_of)(void *))
{
	int ranks[MOST_HANDLES];
	cl_uint kept = 0;
	bool concerns_us = false;

	for (cl_uint i = 0; i < list->count && i < MOST_HANDLES; i++) {
		void *handle = list->at[i];
		int rank = rank_of(handle);
		cl_uint place = kept;

		concerns_us |= rank != SG_CL_NOT_OURS;
		if (rank == SG_CL_HIDDEN)
			continue;
		for (kept++; place && ranks[place - 1] > rank; place--) {
			ranks[place] = ranks[place - 1];
			list->at[place] = list->at[place - 1];
		}
		ranks[place] = rank;
		list->at[place] = handle;
	}
	list->count = kept;
	return concerns_us;
}

/* The loader answers a call with invalid arguments, and any call while we only observe. */
static bool is_left_to_loader(cl_uint room, const void *handles, const cl_uint *count)
{
	return !sg_job_enforces() || (handles && !room) || (!handles && !count);
}

/* The count is set to 0 on failure, for callers that ignore the error and read the array. */
static cl_int return_list(cl_int code, const struct handles *list, cl_uint room, void *handles,
                          cl_uint *count)
{
	cl_uint found = code == CL_SUCCESS ? list->count : 0;

	if (handles)
		memcpy(handles, list->at, (found < room ? found : room) * sizeof *list->at);
	if (count)
		*count = found;
	return code;
}

/* The slot's platform comes first, because many programs take the first that they get. */
cl_int on_clGetPlatformIDs(cl_uint room, cl_platform_id *platforms, cl_uint *count)
{
	struct handles list = {0};

	if (is_left_to_loader(room, platforms, count))
		return real_clGetPlatformIDs(room, platforms, count);
	sg_cl_first_platform(); /* reads the variables before any driver starts */

	cl_int code = real_clGetPlatformIDs(MOST_HANDLES, (cl_platform_id *)list.at, &list.count);

	filter_and_sort(&list, sg_cl_platform_rank);
	return return_list(code, &list, room, platforms, count);
}

static cl_int ask_devices(cl_platform_id platform, cl_device_type type, struct handles *list)
{
	cl_int code = real_clGetDeviceIDs(platform, type, MOST_HANDLES, (cl_device_id *)list->at,
	                                  &list->count);

	if (code != CL_SUCCESS)
		list->count = 0;
	return code;
}

/* Sets `*concerns_us` if the platform has a device that is hidden or the slot's. */
static cl_int find_visible(cl_platform_id platform, cl_device_type type, struct handles *list,
                           bool *concerns_us)
{
	ask_devices(platform, CL_DEVICE_TYPE_ALL, list);
	*concerns_us = filter_and_sort(list, sg_cl_rank);

	/* The default device is the first that the job sees. */
	bool wants_default =
		*concerns_us && type != CL_DEVICE_TYPE_ALL && type & CL_DEVICE_TYPE_DEFAULT;
	void *first = list->count ? list->at[0] : NULL;
	cl_int code = CL_DEVICE_NOT_FOUND;

	list->count = 0;
	if (!wants_default || type != CL_DEVICE_TYPE_DEFAULT)
		code = ask_devices(platform, wants_default ? type - CL_DEVICE_TYPE_DEFAULT : type,
		                   list);
	if (code != CL_SUCCESS && code != CL_DEVICE_NOT_FOUND)
		return code;
	filter_and_sort(list, sg_cl_rank);
	if (wants_default && first && (!list->count || list->at[0] != first) &&
	    list->count < MOST_HANDLES) {
		memmove(list->at + 1, list->at, list->count++ * sizeof *list->at);
		list->at[0] = first;
	}
	return list->count ? CL_SUCCESS : CL_DEVICE_NOT_FOUND;
}

cl_int on_clGetDeviceIDs(cl_platform_id platform, cl_device_type type, cl_uint room,
                         cl_device_id *devices, cl_uint *count)
{
	struct handles list;
	bool unused;

	if (is_left_to_loader(room, devices, count))
		return real_clGetDeviceIDs(platform, type, room, devices, count);
	return return_list(find_visible(platform ?: sg_cl_first_platform(), type, &list, &unused),
	                   &list, room, devices, count);
}

cl_int on_clGetGLContextInfoKHR(const cl_context_properties *properties, cl_uint question,
                                size_t room, void *answer, size_t *size)
{
	struct handles list;
	size_t found = 0;

	if (question != CL_CURRENT_DEVICE_FOR_GL_CONTEXT_KHR &&
	    question != CL_DEVICES_FOR_GL_CONTEXT_KHR)
		return real_clGetGLContextInfoKHR(properties, question, room, answer, size);

	cl_int code =
		real_clGetGLContextInfoKHR(properties, question, sizeof list.at, list.at, &found);

	if (code != CL_SUCCESS)
		return code;
	list.count = (cl_uint)(found / sizeof *list.at);
	filter_and_sort(&list, sg_cl_rank);
	return sg_opencl_answer(list.at, list.count * sizeof *list.at, room, answer, size);
}

cl_context on_clCreateContext(const cl_context_properties *properties, cl_uint count,
                              const cl_device_id *devices, void *notify, void *data, cl_int *code)
{
	for (cl_uint i = 0; devices && i < count; i++)
		if (!sg_cl_guard_device("clCreateContext", devices[i]))
			return sg_opencl_fail(CL_INVALID_DEVICE, code);
	return real_clCreateContext(properties, count, devices, notify, data, code);
}

static cl_platform_id platform_in(const cl_context_properties *properties)
{
	for (; properties && *properties; properties += 2)
		if (*properties == CL_CONTEXT_PLATFORM)
			return (cl_platform_id)properties[1];
	return sg_cl_first_platform();
}

static bool is_platform(cl_platform_id platform)
{
	struct handles list = {0};

	real_clGetPlatformIDs(MOST_HANDLES, (cl_platform_id *)list.at, &list.count);
	for (cl_uint i = 0; i < list.count && i < MOST_HANDLES; i++)
		if (list.at[i] == platform)
			return true;
	return false;
}

/* The driver would choose the devices itself, so we choose them and name them. */
cl_context on_clCreateContextFromType(const cl_context_properties *properties, cl_device_type type,
                                      void *notify, void *data, cl_int *code)
{
	cl_platform_id platform = platform_in(properties);
	cl_int found = CL_SUCCESS;
	struct handles list;
	bool concerns_us = false;

	if (sg_job_enforces() && (!platform || is_platform(platform)))
		found = find_visible(platform, type, &list, &concerns_us);
	if (!concerns_us)
		return real_clCreateContextFromType(properties, type, notify, data, code);
	if (found != CL_SUCCESS)
		return sg_opencl_fail(found, code);
	return real_clCreateContext(properties, list.count, (cl_device_id *)list.at, notify, data,
	                            code);
}

cl_int on_clCreateSubDevices(cl_device_id device, const void *properties, cl_uint room,
                             cl_device_id *parts, cl_uint *count)
{
	if (!sg_cl_guard_device("clCreateSubDevices", device))
		return CL_INVALID_DEVICE;
	return real_clCreateSubDevices(device, properties, room, parts, count);
}

cl_int on_clCreateSubDevicesEXT(cl_device_id device, const void *properties, cl_uint room,
                                cl_device_id *parts, cl_uint *count)
{
	if (!sg_cl_guard_device("clCreateSubDevicesEXT", device))
		return CL_INVALID_DEVICE;
	return real_clCreateSubDevicesEXT(device, properties, room, parts, count);
}
