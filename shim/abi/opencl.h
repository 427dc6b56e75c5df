/* What we need of OpenCL. tests/e2e/test_abi.py checks it against Khronos's headers. */
#pragma once

#include <stddef.h>
#include <stdint.h>

typedef int32_t cl_int;
typedef uint32_t cl_uint;
typedef uint64_t cl_ulong;
typedef cl_ulong cl_device_type;
typedef intptr_t cl_context_properties;
typedef struct _cl_platform_id *cl_platform_id;
typedef struct _cl_device_id *cl_device_id;
typedef struct _cl_context *cl_context;
typedef struct _cl_command_queue *cl_command_queue;
typedef struct _cl_event *cl_event;

#define CL_SUCCESS 0
#define CL_DEVICE_NOT_FOUND (-1)
#define CL_MEM_OBJECT_ALLOCATION_FAILURE (-4)
#define CL_OUT_OF_RESOURCES (-5)
#define CL_PROFILING_INFO_NOT_AVAILABLE (-7)
#define CL_INVALID_VALUE (-30)
#define CL_INVALID_DEVICE (-33)

#define CL_PLATFORM_NAME 0x0902
#define CL_PLATFORM_ICD_SUFFIX_KHR 0x0920

#define CL_DEVICE_TYPE_DEFAULT 1
#define CL_DEVICE_TYPE_GPU 4
#define CL_DEVICE_TYPE_ALL 0xFFFFFFFF

#define CL_DEVICE_TYPE 0x1000
#define CL_DEVICE_MAX_MEM_ALLOC_SIZE 0x1010
#define CL_DEVICE_GLOBAL_MEM_SIZE 0x101F
#define CL_DEVICE_NAME 0x102B
#define CL_DEVICE_EXTENSIONS 0x1030
#define CL_DEVICE_PLATFORM 0x1031
#define CL_DEVICE_PARENT_DEVICE 0x1042
#define CL_DEVICE_UUID_KHR 0x106A
#define CL_DEVICE_TOPOLOGY_AMD 0x4037
#define CL_DEVICE_GLOBAL_FREE_MEMORY_AMD 0x4039
#define CL_DEVICE_PARENT_DEVICE_EXT 0x4054
#define CL_DEVICE_PCI_BUS_INFO_KHR 0x410F

/* NVIDIA's driver answers these, but no Khronos header has them. */
#define SG_CL_DEVICE_PCI_BUS_NV 0x4008
#define SG_CL_DEVICE_PCI_SLOT_NV 0x4009
#define SG_CL_DEVICE_PCI_DOMAIN_NV 0x400A

#define CL_CONTEXT_DEVICES 0x1081
#define CL_CONTEXT_PLATFORM 0x1084
#define CL_CURRENT_DEVICE_FOR_GL_CONTEXT_KHR 0x2006
#define CL_DEVICES_FOR_GL_CONTEXT_KHR 0x2007

#define CL_QUEUE_PROPERTIES 0x1093
#define CL_QUEUE_PROPERTIES_ARRAY 0x1098
#define CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE 1
#define CL_QUEUE_PROFILING_ENABLE 2
#define CL_QUEUE_ON_DEVICE 4

#define CL_EVENT_COMMAND_QUEUE 0x11D0
#define CL_EVENT_COMMAND_EXECUTION_STATUS 0x11D3
#define CL_COMPLETE 0
#define CL_RUNNING 1
#define CL_PROFILING_COMMAND_QUEUED 0x1280
#define CL_PROFILING_COMMAND_START 0x1282
#define CL_PROFILING_COMMAND_END 0x1283

#define CL_R 0x10B0
#define CL_SNORM_INT8 0x10D0
#define CL_MEM_OBJECT_IMAGE2D 0x10F1
#define CL_MEM_OBJECT_IMAGE3D 0x10F2
#define CL_MEM_OBJECT_IMAGE2D_ARRAY 0x10F3
#define CL_MEM_OBJECT_IMAGE1D 0x10F4
#define CL_MEM_OBJECT_IMAGE1D_ARRAY 0x10F5
#define CL_EXTERNAL_MEMORY_HANDLE_OPAQUE_FD_KHR 0x2060
#define CL_EXTERNAL_MEMORY_HANDLE_DMA_BUF_KHR 0x2067

/* cl_image_format */
struct sg_cl_image_format {
	cl_uint order, type;
};

/* cl_image_desc */
struct sg_cl_image {
	cl_uint type;
	size_t width, height, depth, array_size, pitches[2];
	cl_uint levels, samples;
	void *backing;
};

/* cl_device_pci_bus_info_khr */
struct sg_cl_pci_bus_info {
	cl_uint domain, bus, device, function;
};

/* cl_device_topology_amd */
struct sg_cl_topology_amd {
	cl_uint type;
	uint8_t unused[17], bus, device, function;
};
