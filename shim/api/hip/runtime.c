/* Binds and guards HIP. Its view and its time come from ROCr, in hsa/. */
#include <string.h>

#include "api/cards.h"
#include "api/hip/runtime.h"
#include "api/hsa/agents.h"
#include "job/job.h"
#include "job/view/guard.h"
#include "job/view/view.h"

static int count_devices(void);

static struct sg_guarded_api guarded = {.vendor = SG_AMD, .count = count_devices};
static atomic_int device_count = SG_UNKNOWN;
static struct sg_card *_Atomic cards[SG_MAX_GPUS];

#define SG_BIND_HOOKS bind_hooks
#define SG_GUARDED_API guarded
#define SG_GATE_TARGET sg_hip_target
#include "api/define_hooks.h"

static void bind(struct sg_binder *binder)
{
	device_count = SG_UNKNOWN;
	sg_hip_agents_forget();
	bind_hooks(binder);
}

SG_LIBRARY(sg_libamdhip) = {.name = "libamdhip64", .watches_unknown_exports = true, .bind = bind};

/* Whether the addresses match but for the PCI function, and no earlier device has that card. */
static bool may_be_device(const struct sg_card *card, const char *pci, int device)
{
	for (int earlier = 0; earlier < device; earlier++)
		if (cards[earlier] == card)
			return false;
	return card && strncmp(card->gpu.pci, pci, strlen(pci) - 1) == 0;
}

static struct sg_card *identify(const char *pci, int device)
{
	struct sg_card *card;

	for (int position = device; (card = sg_hip_agent(position)); position++)
		if (may_be_device(card, pci, device))
			return card->is_in_slot ? card : NULL;

	/*
	 * If ROCr is linked into HIP, we do not see HIP's calls to it, so go by the address alone.
	 */
	SG_EACH_GPU(gpu, sg_slot_gpus_of(&sg_job()->slot, SG_AMD))
		if (may_be_device(card = sg_card_of(gpu), pci, device))
			return card;
	return NULL;
}

/* Checks that HIP lists only the slot. Our hooks can be bypassed, as when HIP has ROCr built in. */
static void check_devices(int count)
{
	char text[32] = "", pci[SG_PCI_SIZE];

	for (int i = 0; i < count && i < SG_MAX_GPUS && !guarded.refusal; i++) {
		if (!real_hipDeviceGetPCIBusId ||
		    real_hipDeviceGetPCIBusId(text, sizeof text - 1, i) != hipSuccess ||
		    !sg_pci_parse(text, pci))
			continue;

		struct sg_card *card = identify(pci, i);

		cards[i] = card;
		if (!card && sg_job_enforces()) {
			guarded.refusal = hipErrorNoDevice;
			sg_view_report_leak("HIP", pci);
		}
	}
	device_count = count;
}

struct sg_card *sg_hip_card(int device)
{
	return device >= 0 && device < count_devices() && device < SG_MAX_GPUS ? cards[device]
	                                                                       : NULL;
}

struct sg_card *sg_hip_current_card(void)
{
	int device = 0;

	if (count_devices() > 1)
		real_hipGetDevice(&device);
	return sg_hip_card(device);
}

struct sg_card *sg_hip_target(void *unused)
{
	(void)unused;
	return device_count == 1 ? cards[0] : sg_hip_current_card();
}

static int count_devices(void)
{
	int count = 0;

	/* The guarded call would start HIP as well. */
	if (device_count == SG_UNKNOWN && real_hipGetDeviceCount)
		on_hipGetDeviceCount(&count);
	return device_count;
}

hipError_t on_hipGetDeviceCount(int *count)
{
	sg_recorder_open();

	hipError_t result = real_hipGetDeviceCount(count);

	if (device_count == SG_UNKNOWN && (result == hipSuccess || result == hipErrorNoDevice))
		check_devices(result == hipSuccess ? *count : 0);
	if (result != hipSuccess || !guarded.refusal)
		return result;
	*count = 0;
	return guarded.refusal;
}

static hipError_t swap_function(hipError_t result, void **function)
{
	if (result == hipSuccess && function)
		*function = sg_library_swap(&sg_libamdhip, *function);
	return result;
}

hipError_t on_hipGetProcAddress(const char *name, void **function, int version, uint64_t flags,
                                int *status)
{
	return swap_function(real_hipGetProcAddress(name, function, version, flags, status),
	                     function);
}

hipError_t on_hipGetDriverEntryPoint(const char *name, void **function, uint64_t flags, int *status)
{
	return swap_function(real_hipGetDriverEntryPoint(name, function, flags, status), function);
}

hipError_t on_hipGetDriverEntryPoint_spt(const char *name, void **function, uint64_t flags,
                                         int *status)
{
	return swap_function(real_hipGetDriverEntryPoint_spt(name, function, flags, status),
	                     function);
}
