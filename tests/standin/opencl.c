/*
 * A stand-in OpenCL driver that lists every GPU of the simulated node, whatever the environment
 * says. $STANDIN_IDENTITY picks how a device tells which card it is: khr, uuid, amd, nv or none.
 */
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "opencl.h"

#define EXPORT __attribute__((visibility("default")))

enum { PCI_BUS_NV = 0x4008, PCI_SLOT_NV, PCI_DOMAIN_NV };

cl_icd_dispatch dispatch;

static struct _cl_platform_id the_platform = {&dispatch};
static struct _cl_device_id the_devices[MAX_GPUS];
static struct _cl_context everything;

cl_int give(const void *value, size_t size, size_t room, void *answer, size_t *answer_size)
{
	if (answer && room < size)
		return CL_INVALID_VALUE;
	if (answer)
		memcpy(answer, value, size);
	if (answer_size)
		*answer_size = size;
	return CL_SUCCESS;
}

static cl_int platform_info(cl_platform_id platform, cl_uint question, size_t room, void *answer,
                            size_t *size)
{
	(void)platform;
	switch (question) {
	case CL_PLATFORM_EXTENSIONS:
		return GIVE_TEXT("cl_khr_icd");
	case CL_PLATFORM_ICD_SUFFIX_KHR:
		return GIVE_TEXT("STANDIN");
	case CL_PLATFORM_VERSION:
		return GIVE_TEXT("OpenCL 3.0 stand-in");
	default:
		return GIVE_TEXT("Stand-in GPUs");
	}
}

static const char *extension(void)
{
	static const char *const names[][2] = {
		{"khr", "cl_khr_pci_bus_info"},
		{"uuid", "cl_khr_device_uuid"},
		{"amd", "cl_amd_device_attribute_query"},
		{"nv", "cl_nv_device_attribute_query"},
	};
	const char *wanted = getenv("STANDIN_IDENTITY") ?: "khr";

	for (size_t i = 0; i < COUNT(names); i++)
		if (strcmp(wanted, names[i][0]) == 0)
			return names[i][1];
	return "";
}

static cl_int device_info(cl_device_id device, cl_uint question, size_t room, void *answer,
                          size_t *size)
{
	const struct gpu *gpu = device->gpu;
	unsigned char uuid[16] = {0};

	switch (question) {
	case CL_DEVICE_TYPE:
		return GIVE(cl_device_type, CL_DEVICE_TYPE_GPU);
	case CL_DEVICE_NAME:
		return GIVE_TEXT(gpu->pci);
	case CL_DEVICE_EXTENSIONS:
		return GIVE_TEXT(extension());
	case CL_DEVICE_PLATFORM:
		return GIVE(cl_platform_id, &the_platform);
	case CL_DEVICE_GLOBAL_MEM_SIZE:
	case CL_DEVICE_MAX_MEM_ALLOC_SIZE:
		return GIVE(cl_ulong, GPU_MEMORY);
	case CL_DEVICE_PCI_BUS_INFO_KHR:
		return GIVE(cl_device_pci_bus_info_khr, gpu->domain, gpu->bus, 0, 0);
	case CL_DEVICE_TOPOLOGY_AMD:
		return give((char[24]){1, [21] = (char)gpu->bus}, 24, room, answer, size);
	case PCI_BUS_NV:
		return GIVE(cl_uint, gpu->bus);
	case PCI_SLOT_NV:
	case PCI_DOMAIN_NV:
		return GIVE(cl_uint, 0);
	case CL_DEVICE_UUID_KHR:
		uuid_bytes(gpu->uuid, uuid);
		return give(uuid, sizeof uuid, room, answer, size);
	default:
		return CL_INVALID_VALUE;
	}
}

/* Like some real drivers, it leaves the count alone when it finds nothing. */
static cl_int device_ids(cl_platform_id platform, cl_device_type type, cl_uint room,
                         cl_device_id *devices, cl_uint *count)
{
	cl_uint found =
		type & CL_DEVICE_TYPE_GPU ? everything.count : !!(type & CL_DEVICE_TYPE_DEFAULT);

	(void)platform;
	if (!found)
		return CL_DEVICE_NOT_FOUND;
	for (cl_uint i = 0; devices && i < found && i < room; i++)
		devices[i] = everything.devices[i];
	if (count)
		*count = found;
	return CL_SUCCESS;
}

void *made(void *object, cl_int *code)
{
	if (code)
		*code = CL_SUCCESS;
	return object;
}

typedef void notify_fn(const char *, const void *, size_t, void *);

static cl_context create_context(const cl_context_properties *properties, cl_uint count,
                                 const cl_device_id *devices, notify_fn *notify, void *data,
                                 cl_int *code)
{
	cl_context context = zalloc(sizeof *context);

	(void)properties, (void)notify, (void)data;
	context->dispatch = &dispatch;
	for (; context->count < count && context->count < MAX_GPUS; context->count++)
		context->devices[context->count] = devices[context->count];
	return made(context, code);
}

static cl_context context_from_type(const cl_context_properties *properties, cl_device_type type,
                                    notify_fn *notify, void *data, cl_int *code)
{
	return create_context(properties, type == CL_DEVICE_TYPE_DEFAULT ? 1 : everything.count,
	                      everything.devices, notify, data, code);
}

static cl_int context_info(cl_context context, cl_uint question, size_t room, void *answer,
                           size_t *size)
{
	(void)question;
	return give(context->devices, context->count * sizeof(cl_device_id), room, answer, size);
}

static cl_int gl_context_info(const cl_context_properties *properties, cl_uint question,
                              size_t room, void *answer, size_t *size)
{
	(void)properties;
	return context_info(&everything, question, room, answer, size);
}

/* A released queue whose work has ended. The next queue gets its address, as from malloc. */
static _Atomic cl_command_queue deleted_queue;

static cl_int release_queue(cl_command_queue queue)
{
	cl_int status = CL_COMPLETE;

	if (queue->last)
		dispatch.clGetEventInfo(queue->last, CL_EVENT_COMMAND_EXECUTION_STATUS,
		                        sizeof status, &status, NULL);
	if (status == CL_COMPLETE)
		deleted_queue = queue;
	return CL_SUCCESS;
}

static cl_command_queue create_queue(cl_context context, cl_device_id device,
                                     const cl_queue_properties *properties, cl_int *code)
{
	cl_command_queue queue = atomic_exchange(&deleted_queue, NULL) ?: zalloc(sizeof *queue);

	(void)context;
	*queue = (struct _cl_command_queue){
		&dispatch, properties && *properties ? properties[1] : 0, device->gpu, NULL};
	return made(queue, code);
}

static cl_int queue_info(cl_command_queue queue, cl_uint question, size_t room, void *answer,
                         size_t *size)
{
	(void)question;
	return GIVE(cl_command_queue_properties, queue->flags);
}

/* A buffer is never freed, and takes nothing from the card. */
static cl_mem create_buffer(cl_context context, cl_mem_flags flags, size_t size, void *host,
                            cl_int *code)
{
	const cl_icd_dispatch **buffer = zalloc(sizeof(void *));

	(void)context, (void)flags, (void)size, (void)host;
	*buffer = &dispatch;
	return made(buffer, code);
}

static cl_int on_destruction(cl_mem buffer, void (*notify)(cl_mem, void *), void *data)
{
	(void)buffer, (void)notify, (void)data;
	return CL_SUCCESS;
}

static cl_int platform_ids(cl_uint room, cl_platform_id *platforms, cl_uint *count)
{
	if (platforms && room)
		*platforms = &the_platform;
	if (count)
		*count = 1;
	return CL_SUCCESS;
}

/* It hands out its own clGetDeviceIDs too, as a side door would. */
static void *function_address(cl_platform_id platform, const char *name)
{
	(void)platform;
	if (strcmp(name, "clIcdGetPlatformIDsKHR") == 0)
		return platform_ids;
	if (strcmp(name, "clGetPlatformInfo") == 0)
		return platform_info;
	if (strcmp(name, "clGetDeviceIDs") == 0)
		return device_ids;
	return strcmp(name, "clCreateCommandQueueWithPropertiesKHR") == 0 ? create_queue : NULL;
}

EXPORT void *clGetExtensionFunctionAddress(const char *name)
{
	return function_address(NULL, name);
}

__attribute__((constructor)) static void start(void)
{
	dispatch = (cl_icd_dispatch){
		.clGetPlatformInfo = platform_info,
		.clGetDeviceIDs = device_ids,
		.clGetDeviceInfo = device_info,
		.clCreateContext = create_context,
		.clCreateContextFromType = context_from_type,
		.clGetContextInfo = context_info,
		.clGetGLContextInfoKHR = gl_context_info,
		.clCreateCommandQueueWithProperties = create_queue,
		.clReleaseCommandQueue = release_queue,
		.clGetCommandQueueInfo = queue_info,
		.clCreateBuffer = create_buffer,
		.clSetMemObjectDestructorCallback = on_destruction,
		.clGetExtensionFunctionAddressForPlatform = function_address,
	};
	dispatch_work();
	for (const struct gpu *gpu; (gpu = gpu_by_row((int)everything.count)); everything.count++) {
		the_devices[gpu->row] = (struct _cl_device_id){&dispatch, gpu};
		everything.devices[gpu->row] = &the_devices[gpu->row];
	}
}
