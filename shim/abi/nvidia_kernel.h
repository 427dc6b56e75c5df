/*
 * The calls by which libcuda takes device memory from NVIDIA's kernel driver and gives it back.
 * From nvos.h and nv_escape.h of the open kernel modules, where they are alike from 535 to 595. A
 * request's number holds the size of its argument, so another layout is not mistaken for these.
 */
#pragma once

#include <linux/ioctl.h>
#include <stdint.h>

#define NV_OK 0
#define NV_ERR_NO_MEMORY 0x51
#define NV01_MEMORY_LOCAL_USER 0x40

#define NVOS32_FUNCTION_ALLOC_SIZE 2
#define NVOS32_FUNCTION_FREE 3
#define NVOS32_ALLOC_FLAGS_VIRTUAL 0x80000
#define SG_NVOS32_LOCATION_BITS (3u << 25) /* in `attributes`; 0 means the card's memory */

/* A handle is unique only within its client. */
struct sg_nv_object {
	uint32_t client, parent, handle;
};

/* NVOS00_PARAMETERS */
struct sg_nv_free {
	struct sg_nv_object object;
	uint32_t status;
};

/* The first fields of NV_MEMORY_ALLOCATION_PARAMS. */
struct sg_nv_memory {
	uint32_t unused[16];
	uint64_t bytes;
};

/* NVOS21_PARAMETERS. Older drivers have no `size`, and write their status there. */
struct sg_nv_create {
	struct sg_nv_object object;
	uint32_t class;
	const struct sg_nv_memory *parameters;
	uint32_t size, status;
};

/* NVOS64_PARAMETERS */
struct sg_nv_long_create {
	struct sg_nv_create start; /* without its last two fields */
	uint32_t unused[2], status;
};

/* NVOS32_PARAMETERS, as NVOS32_FUNCTION_ALLOC_SIZE and NVOS32_FUNCTION_FREE use it. */
struct sg_nv_heap {
	uint32_t client, parent, function, unused[2], status, unused_2[5];
	uint32_t handle, type, flags, attributes, unused_3[7];
	uint64_t bytes, unused_4[11];
};

#define SG_NV_FREE _IOWR('F', 0x29, struct sg_nv_free)
#define SG_NV_CREATE _IOWR('F', 0x2b, struct sg_nv_create)
#define SG_NV_LONG_CREATE _IOWR('F', 0x2b, struct sg_nv_long_create)
#define SG_NV_HEAP _IOWR('F', 0x4a, struct sg_nv_heap)
