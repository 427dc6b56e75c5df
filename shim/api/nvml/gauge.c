#include "api/nvml/gauge.h"

#include <dlfcn.h>

#include "api/nvml/view.h"
#include "hook/loader.h"
#include "hook/thread.h"

static enum { UNTRIED, STARTED, MISSING } state;

static void forget_in_child(void)
{
	state = UNTRIED;
}

static struct sg_mutex lock = SG_MUTEX(forget_in_child);

/* Loading it binds it, as for the program. NVML counts its starts, so the program's stay its own.
 */
static bool start(void)
{
	void *(*open_library)(const char *, int) = sg_loader_find("dlopen");

	return open_library && open_library("libnvidia-ml.so.1", RTLD_LAZY | RTLD_NODELETE) &&
	       real_nvmlInit_v2 && real_nvmlDeviceGetHandleByUUID &&
	       real_nvmlDeviceGetHandleByPciBusId_v2 && real_nvmlDeviceGetMemoryInfo &&
	       real_nvmlInit_v2() == NVML_SUCCESS;
}

static nvmlReturn_t ask(const struct sg_gpu *gpu, struct sg_nvml_memory *memory)
{
	nvmlDevice_t device;

	return (sg_gpu_is_mig(gpu) ? real_nvmlDeviceGetHandleByUUID(gpu->id, &device)
	                           : real_nvmlDeviceGetHandleByPciBusId_v2(gpu->pci, &device))
	               ?: real_nvmlDeviceGetMemoryInfo(device, memory);
}

bool sg_nvml_free_bytes(const struct sg_card *card, uint64_t *bytes)
{
	struct sg_nvml_memory memory;
	SG_KEEP_ERRNO;
	SG_LOCKED(&lock);

	if (state == UNTRIED)
		state = start() ? STARTED : MISSING;
	if (state == MISSING)
		return false;

	nvmlReturn_t result = ask(&card->gpu, &memory);

	/* A program may shut it down more often than it started it. */
	if (result == NVML_ERROR_UNINITIALIZED && real_nvmlInit_v2() == NVML_SUCCESS)
		result = ask(&card->gpu, &memory);
	if (result == NVML_SUCCESS)
		*bytes = memory.free;
	return result == NVML_SUCCESS;
}
