/* A GPU's identity, and lists of GPUs: a node's, or a slot's. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#include "core/gpu/limits.h"
#include "core/gpu/vendor.h"

#define SG_MAX_GPUS 256 /* in one slot */
#define SG_PCI_SIZE 20
#define SG_UUID_SIZE 64
#define SG_ID_SIZE 80
#define SG_MODEL_SIZE 96
#define SG_DEVICE_FILE_SIZE 32
#define SG_ARCHITECTURE_SIZE 24
#define SG_UNKNOWN (-1)

/* Text that is not known is empty, and a number is SG_UNKNOWN. */
struct sg_gpu {
	enum sg_vendor vendor;
	char id[SG_ID_SIZE];   /* its stable name: a PCI address, MIG-<uuid> or opencl:PLATFORM:N */
	uint32_t id_hash;      /* of the id, which only sg_gpu_make may therefore set */
	char pci[SG_PCI_SIZE]; /* of a MIG instance, its parent's */
	char uuid[SG_UUID_SIZE];
	bool shares_uuid; /* as the partitions of some AMD cards do */
	char model[SG_MODEL_SIZE];
	uint64_t memory_bytes; /* 0: not known */
	int number;            /* as `slotgpu list` prints it */
	int minor;             /* of its device file */
	int numa_node;
	int runtime_index; /* in CUDA or HIP, when nothing is hidden */
	int opencl_index;  /* among the GPUs of all OpenCL platforms */

	/* These are known only of AMD's cards, and are 0 for others. */
	int amd_target; /* as the kernel numbers it: 90010 is gfx90a */
	int compute_units, clock_mhz, wave_size;
	int unit_step;              /* a mask must hold a multiple of this many compute units */
	int first_unit, unit_count; /* the slot's range of them */

	/* In a slot: how often it was named, and a tighter cap if others were named more often. */
	int shares;
	struct sg_limits part;
};

/* Starts as {0}. */
struct sg_gpus {
	struct sg_gpu *at;
	int count;
};

#define SG_EACH_GPU(gpu, gpus)                                                                \
	for (struct sg_gpu * (gpu) = (gpus)->at; (gpu) && (gpu) < (gpus)->at + (gpus)->count; \
	     (gpu)++)

/* A GPU of which nothing else is known yet. */
struct sg_gpu sg_gpu_make(enum sg_vendor vendor, const char *id);

static inline bool sg_gpu_is_mig(const struct sg_gpu *gpu)
{
	return memcmp(gpu->id, "MIG-", 4) == 0;
}

/* Whether a vendor's runtime can pick this GPU by its UUID. */
bool sg_gpu_has_own_uuid(const struct sg_gpu *gpu);

/* Writes "" if it is not known. */
void sg_gpu_device_file(const struct sg_gpu *gpu, char path[SG_DEVICE_FILE_SIZE]);

/* Whether a runtime could open the GPU's device file, were nothing of ours in the way. Sets errno.
 */
bool sg_gpu_can_open(const struct sg_gpu *gpu);

/* The same for any of a vendor's files. "" passes. */
bool sg_device_file_can_open(const char *path, enum sg_vendor vendor);

/* That is all a map tells of a card's vendor, and several vendors may use render nodes. */
bool sg_gpu_has_same_kind_of_file(const struct sg_gpu *a, const struct sg_gpu *b);

/* For qsort: the order of the device files' names, in which Slurm counts GPUs. */
int sg_gpu_compare_device_files(const void *a, const void *b);

/* Whether the path could be the device file of one of that vendor's cards. */
bool sg_device_file_minor(const char *path, enum sg_vendor vendor, int *minor);

/* The same for any vendor. Where two name their files alike, it gives the first. */
bool sg_device_file_parse(const char *path, enum sg_vendor *vendor, int *minor);

/* Accepts an address with or without its domain, and writes it as sysfs does. */
bool sg_pci_parse(const char *text, char pci[SG_PCI_SIZE]);

/* `location` is bus << 8 | device << 3 | function. */
void sg_pci_format(unsigned domain, unsigned location, char pci[SG_PCI_SIZE]);

/* Writes 16 bytes as NVIDIA spells a GPU's UUID. */
void sg_uuid_format(const unsigned char bytes[16], char uuid[SG_UUID_SIZE]);

/*
 * Whether `prefix` spells the start of `uuid`. Only what follows "GPU-" or "MIG-" is compared,
 * without dashes and in any letter case, as libcuda does.
 */
bool sg_uuid_starts_with(const char *uuid, const char *prefix);

bool sg_gpus_add(struct sg_gpus *gpus, const struct sg_gpu *gpu);
void sg_gpus_free(struct sg_gpus *gpus);

/* NULL if none has that id. */
struct sg_gpu *sg_gpus_find(const struct sg_gpus *gpus, const char *id);

/* Finds the GPU that a runtime describes by these, either of which may be empty. */
struct sg_gpu *sg_gpus_identify(const struct sg_gpus *gpus, const char *pci, const char *uuid);

bool sg_gpus_have_vendor(const struct sg_gpus *gpus, enum sg_vendor vendor);

/* SG_OPENCL does not count as a vendor here. */
bool sg_gpus_mix_vendors(const struct sg_gpus *gpus);
