/* What we need of the CUDA driver API. tests/e2e/test_abi.py checks it against cuda.h. */
#pragma once

#include <stddef.h>
#include <stdint.h>

#include "abi/location.h"

typedef int CUresult;
typedef int CUdevice;
typedef uint64_t CUdeviceptr;
typedef struct CUctx_st *CUcontext;
typedef struct CUstream_st *CUstream;
typedef struct CUevent_st *CUevent;

#define CUDA_SUCCESS 0
#define CUDA_ERROR_OUT_OF_MEMORY 2
#define CUDA_ERROR_NO_DEVICE 100
#define CUDA_ERROR_ILLEGAL_STATE 401
#define CUDA_ERROR_NOT_READY 600

#define CU_EVENT_DISABLE_TIMING 2
#define CU_STREAM_NON_BLOCKING 1
#define CU_STREAM_CAPTURE_MODE_RELAXED 2
#define CU_STREAM_CAPTURE_STATUS_NONE 0
#define CU_STREAM_LEGACY ((CUstream)0x1)
#define CU_STREAM_PER_THREAD ((CUstream)0x2)

#define CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT 16
#define CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR 39
#define CU_DEVICE_ATTRIBUTE_NUMA_CONFIG 130
#define CU_DEVICE_ATTRIBUTE_NUMA_ID 131
#define CU_DEVICE_NUMA_CONFIG_NUMA_NODE 1
#define CU_MEM_ALLOCATION_TYPE_MANAGED 2
#define CU_MEMPOOL_ATTR_RESERVED_MEM_CURRENT 5
#define CU_MEMPOOL_ATTR_USED_MEM_CURRENT 7
#define CU_GRAPH_MEM_ATTR_RESERVED_MEM_CURRENT 2
#define CU_GRAPH_NODE_TYPE_MEM_ALLOC 10
#define CU_GRAPH_NODE_TYPE_MEM_FREE 11

#define CU_AD_FORMAT_UNSIGNED_INT8 1
#define CU_AD_FORMAT_UNSIGNED_INT16 2
#define CU_AD_FORMAT_SIGNED_INT8 8
#define CU_AD_FORMAT_SIGNED_INT16 9
#define CU_AD_FORMAT_HALF 16
#define CUDA_ARRAY3D_SPARSE 0x40
#define CUDA_ARRAY3D_DEFERRED_MAPPING 0x80

/* CUlaunchConfig */
struct sg_cuda_launch_config {
	unsigned grid[3], block[3], shared_bytes;
	CUstream stream;
};

/* CUipcEventHandle */
struct sg_cuda_ipc_event {
	char bytes[64];
};

/* CUDA_ARRAY_DESCRIPTOR */
struct sg_cuda_flat_array {
	size_t width, height;
	unsigned format, channels;
};

/* CUDA_ARRAY3D_DESCRIPTOR */
struct sg_cuda_array {
	size_t width, height, depth;
	unsigned format, channels, flags;
};

/* CUDA_ARRAY_MEMORY_REQUIREMENTS */
struct sg_cuda_array_needs {
	size_t bytes, unused[3];
};

/* CUDA_MEM_ALLOC_NODE_PARAMS */
struct sg_cuda_allocation_node {
	struct sg_allocation_properties properties;
	uint64_t unused[11];
	size_t bytes;
	CUdeviceptr address;
};

/* CUcheckpointLockArgs. The options of the other checkpoint calls are as long. */
struct sg_cuda_checkpoint_options {
	unsigned timeout_ms, reserved;
	uint64_t reserved_too[7];
};
