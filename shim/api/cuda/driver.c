/* Binds libcuda, and checks the devices that it finds against the slot. */
#include "api/cuda/driver.h"

#include "api/cards.h"
#include "api/cuda/memory.h"
#include "api/cuda/parking.h"
#include "job/job.h"
#include "job/memory/parking.h"
#include "job/view/guard.h"
#include "job/view/view.h"

static atomic_int device_count = SG_UNKNOWN;
static struct sg_card *_Atomic cards[SG_MAX_GPUS];

int sg_cuda_device_count(void)
{
	return device_count;
}

static struct sg_guarded_api guarded = {.vendor = SG_NVIDIA, .count = sg_cuda_device_count};

#define SG_BIND_HOOKS bind_hooks
#define SG_GUARDED_API guarded
#include "api/define_hooks.h"

static void bind(struct sg_binder *binder)
{
	device_count = SG_UNKNOWN;
	for (int i = 0; i < SG_MAX_GPUS; i++)
		cards[i] = NULL;
	sg_cuda_overhead_forget();
	sg_cuda_fence_prepare();
	bind_hooks(binder);
}

static void *import(const char *name)
{
	return sg_cuda_overhead_import(name) ?: sg_view_nvidia_import(name);
}

SG_LIBRARY(sg_libcuda) = {.name = "libcuda",
                          .watches_unknown_exports = true,
                          .bind = bind,
                          .bind_last = sg_cuda_parking_bind,
                          .import = import};

static void *import_for_others(const char *name)
{
	return sg_cuda_fence_import(name) ?: sg_view_nvidia_import(name);
}

/* NVIDIA's OpenCL and graphics libraries open the device files themselves. */
SG_LIBRARY(sg_libnvidia) = {.name = "libnvidia", .import = import_for_others};

static struct sg_card *identify(CUdevice device)
{
	/* Of a MIG instance, only the newer call gives its own UUID. */
	__typeof__(real_cuDeviceGetUuid) get_uuid = real_cuDeviceGetUuid_v2 ?: real_cuDeviceGetUuid;
	char text[32] = "", pci[SG_PCI_SIZE] = "", uuid[SG_UUID_SIZE] = "";
	unsigned char bytes[16];

	if (real_cuDeviceGetPCIBusId &&
	    real_cuDeviceGetPCIBusId(text, sizeof text - 1, device) == CUDA_SUCCESS)
		sg_pci_parse(text, pci);
	if (get_uuid && get_uuid(bytes, device) == CUDA_SUCCESS)
		sg_uuid_format(bytes, uuid);
	return pci[0] || uuid[0] ? sg_card_at(SG_NVIDIA, pci, uuid) : NULL;
}

struct sg_card *sg_cuda_card(CUdevice device)
{
	if (device < 0 || device >= SG_MAX_GPUS)
		return NULL;

	struct sg_card *card = cards[device];
	size_t bytes;

	if (card || !(card = identify(device)))
		return card;
	if (real_cuDeviceTotalMem_v2 && real_cuDeviceTotalMem_v2(&bytes, device) == CUDA_SUCCESS)
		sg_quota_learn_size(card, bytes);
	cards[device] = card;
	return card;
}

/* Checks that libcuda lists only the slot, since nothing else would show that a hook was missed. */
static void check_devices(void)
{
	int count;

	if (device_count != SG_UNKNOWN || !real_cuDeviceGetCount || !real_cuDeviceGet ||
	    real_cuDeviceGetCount(&count) != CUDA_SUCCESS)
		return;
	for (int i = 0; i < count && sg_job_enforces() && !guarded.refusal; i++) {
		CUdevice device;
		const struct sg_card *card =
			real_cuDeviceGet(&device, i) == CUDA_SUCCESS ? sg_cuda_card(device) : NULL;

		if (card && !card->is_in_slot) {
			guarded.refusal = CUDA_ERROR_NO_DEVICE;
			sg_view_report_leak("libcuda", card->gpu.pci);
		}
	}
	device_count = count;
}

CUresult on_cuInit(unsigned flags)
{
	sg_recorder_open();

	CUresult result = real_cuInit(flags);

	if (result != CUDA_SUCCESS)
		return result;
	check_devices();
	return guarded.refusal;
}

CUresult on_cuDeviceGetCount(int *count)
{
	CUresult result = real_cuDeviceGetCount(count);

	if (result != CUDA_SUCCESS)
		return result;
	check_devices();
	if (guarded.refusal)
		*count = 0;
	return guarded.refusal;
}

/* Wrappers are found by address, since one name means different functions in different versions. */
static CUresult swap_function(CUresult result, const char *name, void **function)
{
	if (result != CUDA_SUCCESS || !function)
		return result;
	*function = sg_library_swap(&sg_libcuda, *function);
	if (sg_parking_driver)
		*function = sg_cuda_gate_function(name, *function);
	return result;
}

CUresult on_cuGetProcAddress(const char *name, void **function, int version, uint64_t flags)
{
	return swap_function(real_cuGetProcAddress(name, function, version, flags), name, function);
}

CUresult on_cuGetProcAddress_v2(const char *name, void **function, int version, uint64_t flags,
                                int *status)
{
	return swap_function(real_cuGetProcAddress_v2(name, function, version, flags, status), name,
	                     function);
}
