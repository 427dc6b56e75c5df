/* What we need of NVML. tests/e2e/test_abi.py checks it against nvml.h. */
#pragma once

#include <stdint.h>

typedef int nvmlReturn_t;
typedef struct nvmlDevice_st *nvmlDevice_t;

#define NVML_SUCCESS 0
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
