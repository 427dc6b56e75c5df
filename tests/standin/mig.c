/*
 * A stand-in for libcuda and NVML on a node whose first two NVIDIA cards are each split into
 * three MIG instances. It only enumerates. Instance I of card C is MIG-CI000000-0000-...
 *
 * With $STANDIN_DEAF set, it sees every card, as a library would that our hooks have missed.
 * With $STANDIN_FAULT set to "crash" or "hang", cuInit does that.
 * $STANDIN_SAMPLES lists the pids for which NVML has a sample of utilisation.
 */
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "abi/nvml.h"
#include "gpus.h"

#define EXPORT __attribute__((visibility("default")))
#define SPLIT_CARDS 2
#define INSTANCES 3
#define MOST_INSTANCES 7

struct nvmlDevice_st {
	const struct gpu *gpu;
	struct nvmlDevice_st *parent;
	char uuid[48];
};

static struct nvmlDevice_st cards[MAX_GPUS], instances[SPLIT_CARDS][INSTANCES];
static nvmlDevice_t open_cards[MAX_GPUS], visible[MAX_GPUS];
static unsigned open_count, visible_count;

static bool can_open(const struct gpu *gpu)
{
	char path[32];

	snprintf(path, sizeof path, "/dev/nvidia%u", gpu->minor);

	int fd = open(path, O_RDWR | O_CLOEXEC);

	return (fd >= 0 && close(fd) == 0) || getenv("STANDIN_DEAF");
}

static void find_cards(void)
{
	const struct gpu *gpu;

	open_count = 0;
	for (int i = 0; (gpu = gpu_by_index(NVIDIA, i)); i++) {
		cards[i].gpu = gpu;
		snprintf(cards[i].uuid, sizeof cards[i].uuid, "%s", gpu->uuid);
		for (int j = 0; i < SPLIT_CARDS && j < INSTANCES; j++) {
			instances[i][j] = (struct nvmlDevice_st){gpu, &cards[i], ""};
			snprintf(instances[i][j].uuid, sizeof instances[i][j].uuid,
			         "MIG-%d%d000000-0000-0000-0000-000000000000", i, j);
		}
		if (can_open(gpu))
			open_cards[open_count++] = &cards[i];
	}
}

static nvmlDevice_t instance_of(nvmlDevice_t card, unsigned index)
{
	return !card->parent && card->gpu->index < SPLIT_CARDS && index < INSTANCES
	               ? &instances[card->gpu->index][index]
	               : NULL;
}

static nvmlDevice_t find(const char *prefix, size_t length)
{
	for (unsigned i = 0; i < open_count; i++) {
		nvmlDevice_t device = open_cards[i];

		for (unsigned j = 0; device; device = instance_of(open_cards[i], j++))
			if (length && strncmp(device->uuid, prefix, length) == 0)
				return device;
	}
	return NULL;
}

/* Defines an exported function that does `work` and returns `code`. */
#define FUNCTION(name, parameters, work, code) \
	EXPORT int name parameters;            \
	EXPORT int name parameters             \
	{                                      \
		(void)(work);                  \
		return code;                   \
	}

static size_t memory_of(nvmlDevice_t device)
{
	return device->parent ? GPU_MEMORY / 4 : GPU_MEMORY;
}

static const char *name_of(nvmlDevice_t device)
{
	return device->parent ? "Simulated H100 MIG 1g.4gb" : "Simulated H100";
}

/* ---- libcuda ---- */

static void start_cuda(void)
{
	const char *fault = getenv("STANDIN_FAULT");
	const char *list = getenv("STANDIN_DEAF") ? NULL : getenv("CUDA_VISIBLE_DEVICES");

	if (fault && strcmp(fault, "crash") == 0)
		abort();
	if (fault)
		pause();
	find_cards();
	for (visible_count = 0; !list && visible_count < open_count; visible_count++)
		visible[visible_count] =
			instance_of(open_cards[visible_count], 0) ?: open_cards[visible_count];
	for (; list && (visible[visible_count] = find(list, strcspn(list, ","))); visible_count++) {
		list += strcspn(list, ",");
		list += *list == ',';
	}
}

FUNCTION(cuInit, (void), start_cuda(), visible_count ? 0 : 100)
FUNCTION(cuDeviceGetCount, (int *count), *count = (int)visible_count, 0)
FUNCTION(cuDeviceGet, (int *device, int i), *device = i, (unsigned)i < visible_count ? 0 : 101)
FUNCTION(cuDeviceGetUuid_v2, (unsigned char *uuid, int i), uuid_bytes(visible[i]->uuid, uuid), 0)
FUNCTION(cuDeviceTotalMem_v2, (size_t * bytes, int i), *bytes = memory_of(visible[i]), 0)
FUNCTION(cuDeviceGetPCIBusId, (char *text, int size, int i),
         snprintf(text, (size_t)size, "%s", visible[i]->gpu->pci), 0)

/* ---- NVML ---- */

#define FOUND(device) ((device) ? NVML_SUCCESS : NVML_ERROR_NOT_FOUND)

FUNCTION(nvmlInit_v2, (void), find_cards(), 0)
FUNCTION(nvmlDeviceGetCount_v2, (unsigned *count), *count = open_count, 0)
FUNCTION(nvmlDeviceGetHandleByIndex_v2, (unsigned i, nvmlDevice_t *device),
         *device = i < open_count ? open_cards[i] : NULL, FOUND(*device))
FUNCTION(nvmlDeviceGetHandleByUUID, (const char *uuid, nvmlDevice_t *device),
         *device = find(uuid, strlen(uuid)), FOUND(*device))
FUNCTION(nvmlDeviceGetMaxMigDeviceCount, (nvmlDevice_t card, unsigned *count),
         *count = instance_of(card, 0) ? MOST_INSTANCES : 0, 0)
FUNCTION(nvmlDeviceGetMigDeviceHandleByIndex, (nvmlDevice_t card, unsigned i, nvmlDevice_t *device),
         *device = instance_of(card, i), FOUND(*device))
FUNCTION(nvmlDeviceGetDeviceHandleFromMigDeviceHandle, (nvmlDevice_t device, nvmlDevice_t *card),
         *card = device->parent, FOUND(*card))
FUNCTION(nvmlDeviceGetUUID, (nvmlDevice_t device, char *text, unsigned size),
         snprintf(text, size, "%s", device->uuid), 0)
FUNCTION(nvmlDeviceGetName, (nvmlDevice_t device, char *text, unsigned size),
         snprintf(text, size, "%s", name_of(device)), 0)
FUNCTION(nvmlDeviceGetPciInfo_v3, (nvmlDevice_t device, struct sg_nvml_pci *pci),
         snprintf(pci->text, sizeof pci->text, "0000%s", device->gpu->pci), 0)
FUNCTION(nvmlDeviceGetMemoryInfo, (nvmlDevice_t device, struct sg_nvml_memory *memory),
         (*memory = (struct sg_nvml_memory){memory_of(device), memory_of(device), 0}), 0)

/* As NVML does, it asks for room for as many as it could ever have. */
#define MOST_SAMPLES 72
#define GIVE_SAMPLES(samples, count)                                                       \
	({                                                                                 \
		char *rest = getenv("STANDIN_SAMPLES") ?: "";                              \
		unsigned room = (samples) ? (count) : 0, pid;                              \
                                                                                           \
		(count) = room < MOST_SAMPLES ? MOST_SAMPLES : 0;                          \
		while (room >= MOST_SAMPLES && (pid = (unsigned)strtoul(rest, &rest, 10))) \
			(samples)[(count)++] =                                             \
				(__typeof__(*(samples))){.pid = pid, .time_us = pid};      \
		room < MOST_SAMPLES ? NVML_ERROR_INSUFFICIENT_SIZE : NVML_SUCCESS;         \
	})

FUNCTION(nvmlDeviceGetProcessUtilization,
         (nvmlDevice_t device, struct sg_nvml_sample *samples, unsigned *count), device,
         GIVE_SAMPLES(samples, *count))
FUNCTION(nvmlDeviceGetProcessesUtilizationInfo,
         (nvmlDevice_t device, struct sg_nvml_sample_list *list), device,
         GIVE_SAMPLES(list->samples, list->count))
