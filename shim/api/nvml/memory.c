/* Shows the job's cap and its use as the card's memory. */
#include "api/cards.h"
#include "api/nvml/view.h"
#include "job/memory/quota.h"

/* NVML's total includes what the driver keeps for itself. CUDA's total does not. */
static uint64_t reserved_bytes(nvmlDevice_t device)
{
	struct sg_nvml_memory_v2 memory = {.version = SG_NVML_MEMORY_V2};

	return real_nvmlDeviceGetMemoryInfo_v2 &&
	                       real_nvmlDeviceGetMemoryInfo_v2(device, &memory) == NVML_SUCCESS
	               ? memory.reserved
	               : 0;
}

/*
 * Returns whether there is a cap. If `used` and `free_bytes` then add up to less than `total`,
 * other jobs have filled the card.
 */
static bool report(nvmlDevice_t device, uint64_t *total, uint64_t *used, uint64_t *free_bytes)
{
	const struct sg_gpu *gpu = sg_nvml_gpu(device);
	struct sg_card *card = gpu ? sg_card_of(gpu) : NULL;

	if (!card)
		return false;
	if (!card->memory)
		sg_quota_learn_size(card, *total - reserved_bytes(device));
	if (!sg_quota_report(card, total, free_bytes))
		return false;
	*used = sg_min(sg_quota_used_bytes(card), *total - *free_bytes);
	return true;
}

nvmlReturn_t on_nvmlDeviceGetMemoryInfo(nvmlDevice_t device, struct sg_nvml_memory *memory)
{
	nvmlReturn_t result = real_nvmlDeviceGetMemoryInfo(device, memory);

	if (result == NVML_SUCCESS && report(device, &memory->total, &memory->used, &memory->free))
		memory->used = memory->total - memory->free;
	return result;
}

nvmlReturn_t on_nvmlDeviceGetMemoryInfo_v2(nvmlDevice_t device, struct sg_nvml_memory_v2 *memory)
{
	nvmlReturn_t result = real_nvmlDeviceGetMemoryInfo_v2(device, memory);

	if (result == NVML_SUCCESS && report(device, &memory->total, &memory->used, &memory->free))
		memory->reserved = memory->total - memory->used - memory->free;
	return result;
}
