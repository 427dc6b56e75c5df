/* What we need of NVML. tests/e2e/test_abi.py checks it against nvml.h. */
#pragma once

#include <stdint.h>

typedef int nvmlReturn_t;
typedef struct nvmlDevice_st *nvmlDevice_t;

#define NVML_SUCCESS 0
#define NVML_ERROR_UNINITIALIZED 1
#define NVML_ERROR_INVALID_ARGUMENT 2
#define NVML_ERROR_NOT_FOUND 6
#define NVML_ERROR_INSUFFICIENT_SIZE 7

/* nvmlPciInfo_t */
struct sg_nvml_pci {
	char legacy_text[16];
	unsigned domain, bus, device, device_id, subsystem_id;
	char text[32];
};

/* nvmlMemory_t */
struct sg_nvml_memory {
	uint64_t total, free, used;
};

/* nvmlMemory_v2_t */
struct sg_nvml_memory_v2 {
	unsigned version;
	uint64_t total, reserved, free, used;
};

#define SG_NVML_MEMORY_V2 ((unsigned)sizeof(struct sg_nvml_memory_v2) | 2u << 24)

/* nvmlProcessUtilizationSample_t */
struct sg_nvml_sample {
	unsigned pid;
	uint64_t time_us;
	unsigned percentages[4];
};

/* nvmlProcessUtilizationInfo_v1_t */
struct sg_nvml_long_sample {
	uint64_t time_us;
	unsigned pid, percentages[6];
};

/* nvmlProcessesUtilizationInfo_v1_t */
struct sg_nvml_sample_list {
	unsigned version, count;
	uint64_t since_us;
	struct sg_nvml_long_sample *samples;
};

#define SG_NVML_SAMPLE_LIST_V1 ((unsigned)sizeof(struct sg_nvml_sample_list) | 1u << 24)
