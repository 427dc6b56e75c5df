/* What we need of ROCr. tests/e2e/test_abi.py checks it against hsa.h and hsa_ext_amd.h. */
#pragma once

#include <stddef.h>
#include <stdint.h>

typedef int hsa_status_t;
typedef struct sg_hsa_queue hsa_queue_t;
typedef struct {
	uint64_t handle;
} hsa_agent_t;

#define HSA_STATUS_SUCCESS 0
#define HSA_STATUS_INFO_BREAK 1
#define HSA_STATUS_ERROR_OUT_OF_RESOURCES 0x1008

#define HSA_AGENT_INFO_DEVICE 17
#define HSA_AMD_AGENT_INFO_CHIP_ID 0xA000
#define HSA_AMD_AGENT_INFO_NEAREST_CPU 0xA113
#define HSA_AMD_AGENT_INFO_BDFID 0xA006
#define HSA_AMD_AGENT_INFO_DOMAIN 0xA00F
#define HSA_AMD_AGENT_INFO_UUID 0xA011
#define HSA_DEVICE_TYPE_GPU 1

#define HSA_AMD_AGENT_INFO_MEMORY_AVAIL 0xA015
#define HSA_AMD_MEMORY_POOL_INFO_SEGMENT 0
#define HSA_AMD_MEMORY_POOL_INFO_SIZE 2
#define HSA_AMD_MEMORY_POOL_INFO_ALLOC_MAX_SIZE 16
#define HSA_AMD_SEGMENT_GLOBAL 0
#define HSA_REGION_INFO_SIZE 2
#define HSA_REGION_INFO_ALLOC_MAX_SIZE 4

#define HSA_SYSTEM_INFO_TIMESTAMP_FREQUENCY 3
#define HSA_QUEUE_TYPE_SINGLE 1
#define HSA_AMD_QUEUE_INFO_AGENT 0

#define HSA_PACKET_TYPE_VENDOR_SPECIFIC 0
#define HSA_PACKET_TYPE_KERNEL_DISPATCH 2
#define HSA_PACKET_TYPE_BARRIER_AND 3
#define HSA_PACKET_TYPE_BARRIER_OR 5
#define HSA_AMD_PACKET_TYPE_BARRIER_VALUE 2
#define HSA_PACKET_HEADER_BARRIER 8
#define HSA_SIGNAL_CONDITION_EQ 0
#define HSA_SIGNAL_CONDITION_NE 1
#define HSA_SIGNAL_CONDITION_LT 2

/* hsa_queue_t */
struct sg_hsa_queue {
	uint32_t type, features;
	void *ring;
	uint64_t doorbell;
	uint32_t length;
};

/* hsa_kernel_dispatch_packet_t, hsa_barrier_and_packet_t and hsa_amd_barrier_value_packet_t */
struct sg_hsa_packet {
	uint32_t header, unused;
	union {
		struct {
			uint32_t unused, grid[3], unused_too[2];
			uint64_t code;
		} kernel;
		uint64_t awaited[5];
		struct {
			uint64_t signal;
			int64_t wanted, mask;
			uint32_t condition;
		} value;
	};
	uint64_t unused_too, completion;
};

/* amd_signal_t. A doorbell's kind is negative. */
struct sg_hsa_signal {
	int64_t kind;
	volatile int64_t value;
	uint64_t unused[2];
	volatile uint64_t start_tick, end_tick;
	struct sg_hsa_queue *queue;
};

/* hsa_amd_queue_create_desc_t, which is newer than the headers that the tests have. */
#define SG_HSA_QUEUE_REQUEST_VERSION 1
#define SG_HSA_COMPUTE_ENGINE 0

struct sg_hsa_queue_request {
	uint16_t version, flags;
	uint8_t engine;
	uint64_t unused[3];
	struct sg_hsa_queue *queue;
	const uint32_t *unit_mask;
	uint32_t type, unused_too[11];
};
