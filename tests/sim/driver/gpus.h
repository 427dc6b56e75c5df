/* The node's GPUs, as listed in STATE/gpus.tsv. */
#pragma once

#include "util.h"

#define MAX_GPUS 32 /* 16 of each vendor */
#define GPU_MEMORY (16 * GIB)

enum vendor { AMD, NVIDIA };

struct gpu {
	int row; /* position in the table, and so in the ledger */
	enum vendor vendor;
	char pci[16];
	unsigned domain, bus;
	char uuid[48];
	unsigned minor;
	int index;          /* the runtime's number for it when nothing is hidden */
	uint32_t driver_id; /* what the vendor's ioctls call it */
};

/* Each returns NULL if there is no such GPU. */
const struct gpu *gpu_by_row(int row);
const struct gpu *gpu_by_index(enum vendor vendor, int index);
const struct gpu *gpu_by_driver_id(enum vendor vendor, uint32_t id);

/* The 16 bytes that "GPU-..." or "MIG-..." spells. */
void uuid_bytes(const char *uuid, unsigned char *bytes);
