/* How OpenCL's loader is asked for the devices of all platforms. */
#include <unistd.h>

#include "enumerate.h"
#include "runtime_devices.h"
#include "util/array.h"

#define MOST_HANDLES 512

static void enumerate_opencl(void)
{
	cl_platform_id platforms[MOST_HANDLES];
	cl_device_id devices[MOST_HANDLES];
	cl_uint platform_count = 0;
	int gpu_count = 0;

	if (!SG_NEED(clGetPlatformIDs, MOST_HANDLES, platforms, &platform_count))
		return;

	const struct sg_opencl_queries queries = {sg_runtime_function("clGetPlatformInfo"),
	                                          sg_runtime_function("clGetDeviceInfo")};

	for (cl_uint p = 0; p < platform_count && p < MOST_HANDLES; p++) {
		struct sg_rocr_agents agents = {0};
		cl_uint count = 0;

		if (!SG_CALL(clGetDeviceIDs, platforms[p], (cl_device_type)CL_DEVICE_TYPE_ALL,
		             MOST_HANDLES, devices, &count))
			continue;
		sg_rocr_agents_read(&agents, sg_runtime_rocr_function, SG_READ_OPENCL, environ);
		for (cl_uint i = 0; i < count && i < MOST_HANDLES; i++) {
			struct sg_runtime_device found =
				sg_runtime_device_make(SG_API_OPENCL, SG_UNKNOWN);

			sg_opencl_describe(&queries, &agents, platforms[p], devices[i], (int)i,
			                   &found.device);
			if (found.device.is_gpu)
				found.index = gpu_count++;
			sg_runtime_report(&found);
		}
		sg_gpus_free(&agents.gpus);
	}
}

/* A GPU that matches no card is known only by its place in its platform. */
static void add_gpus(const struct sg_runtime_query *query, struct sg_gpus *node)
{
	char id[SG_ID_SIZE];

	SG_EACH(found, query) {
		if (found->api != SG_API_OPENCL || !found->device.is_gpu ||
		    sg_opencl_identify(node, &found->device))
			continue;
		sg_runtime_device_opencl_id(found, id);

		struct sg_gpu gpu = sg_gpu_make(SG_OPENCL, id);

		sg_gpus_append(node, &gpu);
	}
}

const struct sg_runtime sg_opencl_runtime = {
	.word = "opencl",
	.title = "OpenCL",
	.vendor = SG_OPENCL,
	.libraries = {"libOpenCL.so.1", "libOpenCL.so"},
	.debug_command = "OCL_ICD_DEBUG=7 clinfo -l",
	.enumerate = enumerate_opencl,
	.add_gpus = add_gpus,
};
