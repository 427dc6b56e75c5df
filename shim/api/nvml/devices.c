/* Binds NVML, and makes every way of finding a device find only the slot's. */
#include "api/nvml/processes.h"
#include "api/nvml/view.h"
#include "job/job.h"
#include "job/view/variables.h"
#include "job/view/view.h"

#define SG_BIND_HOOKS bind_hooks
#include "api/define_hooks.h"

static void bind(struct sg_binder *binder)
{
	sg_nvml_view_forget();
	bind_hooks(binder);
}

static void *import(const char *name);

SG_LIBRARY(sg_libnvml) = {.name = "libnvidia-ml", .bind = bind, .import = import};

/*
 * NVML finds cards through its own exports, as when it lists the nearest, and mixes the answers
 * with its own indices. So those calls go around our wrappers. It makes its others for nvidia-smi.
 */
#define OWN_CALLS(CALL)                                                                            \
	CALL(nvmlDeviceGetCount, (unsigned *count), count)                                         \
	CALL(nvmlDeviceGetCount_v2, (unsigned *count), count)                                      \
	CALL(nvmlDeviceGetHandleByIndex, (unsigned index, nvmlDevice_t *device), index, device)    \
	CALL(nvmlDeviceGetHandleByIndex_v2, (unsigned index, nvmlDevice_t *device), index, device) \
	CALL(nvmlDeviceGetHandleByPciBusId, (const void *key, nvmlDevice_t *device), key, device)  \
	CALL(nvmlDeviceGetHandleByPciBusId_v2, (const void *key, nvmlDevice_t *device), key,       \
	     device)                                                                               \
	CALL(nvmlDeviceGetIndex, (nvmlDevice_t device, unsigned *index), device, index)

#define DEFINE_OWN_CALL(function, parameters, ...)    \
	static nvmlReturn_t own_##function parameters \
	{                                             \
		return real_##function(__VA_ARGS__);  \
	}
OWN_CALLS(DEFINE_OWN_CALL)

#define IMPORT_OWN_CALL(function, ...)    \
	if (strcmp(name, #function) == 0) \
		return own_##function;

static void *import(const char *name)
{
	/* A library's imports are patched before it is bound. A further copy never is. */
	if (!sg_libnvml.base) {
		OWN_CALLS(IMPORT_OWN_CALL)
	}
	return sg_nvml_processes_import(name) ?: sg_view_nvidia_import(name);
}

/* NULL if the call goes to NVML unchanged: the job is only observed, or NVML will refuse it. */
static const struct sg_nvml_view *view_for(const void *result)
{
	if (!result || !sg_job_enforces() || !real_nvmlDeviceGetCount_v2 ||
	    !real_nvmlDeviceGetHandleByIndex_v2 || !real_nvmlDeviceGetUUID)
		return NULL;
	return sg_nvml_view();
}

static const struct sg_nvml_entry *entry_of(const struct sg_nvml_view *view, nvmlDevice_t device)
{
	for (int i = 0; device && i < view->count; i++)
		if (view->at[i].card == device || view->at[i].instance == device)
			return &view->at[i];
	return NULL;
}

const struct sg_gpu *sg_nvml_gpu(nvmlDevice_t device)
{
	const struct sg_nvml_view *view = view_for(device);
	const struct sg_nvml_entry *entry = view ? entry_of(view, device) : NULL;

	return entry && device == (entry->instance ?: entry->card) ? entry->gpu : NULL;
}

/* ---- By index ---- */

static nvmlReturn_t get_count(nvmlReturn_t (*real)(unsigned *), unsigned *count)
{
	const struct sg_nvml_view *view = view_for(count);
	struct sg_pick listing;

	if (!view)
		return real(count);
	sg_view_listing(SG_NVIDIA, view->card_count, &listing);
	*count = (unsigned)listing.count;
	return NVML_SUCCESS;
}

nvmlReturn_t on_nvmlDeviceGetCount(unsigned *count)
{
	return get_count(real_nvmlDeviceGetCount, count);
}

nvmlReturn_t on_nvmlDeviceGetCount_v2(unsigned *count)
{
	return get_count(real_nvmlDeviceGetCount_v2, count);
}

static nvmlReturn_t get_by_index(const char *name, nvmlReturn_t (*real)(unsigned, nvmlDevice_t *),
                                 unsigned index, nvmlDevice_t *device)
{
	const struct sg_nvml_view *view = view_for(device);
	struct sg_pick listing;
	unsigned count;

	if (!view) {
		nvmlReturn_t result = real(index, device);

		if (result == NVML_ERROR_INVALID_ARGUMENT && real_nvmlDeviceGetCount_v2 &&
		    real_nvmlDeviceGetCount_v2(&count) == NVML_SUCCESS && index >= count)
			sg_guard_out_of_range_index(name, SG_NVIDIA, index, (int)count);
		return result;
	}
	sg_view_listing(SG_NVIDIA, view->card_count, &listing);
	for (int i = 0; i < view->count && index < (unsigned)listing.count; i++) {
		if (view->at[i].card_index == listing.at[index]) {
			*device = view->at[i].card;
			return NVML_SUCCESS;
		}
	}
	sg_guard_out_of_range_index(name, SG_NVIDIA, index, view->card_count);
	return NVML_ERROR_INVALID_ARGUMENT;
}

nvmlReturn_t on_nvmlDeviceGetHandleByIndex(unsigned index, nvmlDevice_t *device)
{
	return get_by_index("nvmlDeviceGetHandleByIndex", real_nvmlDeviceGetHandleByIndex, index,
	                    device);
}

nvmlReturn_t on_nvmlDeviceGetHandleByIndex_v2(unsigned index, nvmlDevice_t *device)
{
	return get_by_index("nvmlDeviceGetHandleByIndex_v2", real_nvmlDeviceGetHandleByIndex_v2,
	                    index, device);
}

nvmlReturn_t on_nvmlDeviceGetIndex(nvmlDevice_t device, unsigned *index)
{
	const struct sg_nvml_view *view = view_for(index);
	const struct sg_nvml_entry *entry = view ? entry_of(view, device) : NULL;

	if (!entry)
		return real_nvmlDeviceGetIndex(device, index);
	*index = (unsigned)(entry->card == device ? entry->card_index : entry->instance_index);
	return NVML_SUCCESS;
}

/* A slot that has a whole card has all of its instances. */
static bool has_whole_card(const struct sg_nvml_view *view, nvmlDevice_t card)
{
	for (int i = 0; i < view->count; i++)
		if (view->at[i].card == card && !view->at[i].instance)
			return true;
	return false;
}

nvmlReturn_t on_nvmlDeviceGetMigDeviceHandleByIndex(nvmlDevice_t device, unsigned index,
                                                    nvmlDevice_t *instance)
{
	const struct sg_nvml_view *view = view_for(instance);

	if (!view || !entry_of(view, device) || has_whole_card(view, device))
		return real_nvmlDeviceGetMigDeviceHandleByIndex(device, index, instance);
	for (int i = 0; i < view->count; i++) {
		if (view->at[i].card == device && (unsigned)view->at[i].instance_index == index) {
			*instance = view->at[i].instance;
			return NVML_SUCCESS;
		}
	}
	return NVML_ERROR_NOT_FOUND; /* as for an unused index, which every caller skips */
}

/* ---- By name ---- */

static bool is_visible(const struct sg_nvml_view *view, nvmlDevice_t device)
{
	nvmlDevice_t card;

	return entry_of(view, device) ||
	       (real_nvmlDeviceGetDeviceHandleFromMigDeviceHandle &&
	        real_nvmlDeviceGetDeviceHandleFromMigDeviceHandle(device, &card) == NVML_SUCCESS &&
	        has_whole_card(view, card));
}

static nvmlReturn_t get_by_key(nvmlReturn_t (*real)(const void *, nvmlDevice_t *), const void *key,
                               nvmlDevice_t *device)
{
	const struct sg_nvml_view *view = view_for(device);
	nvmlDevice_t found;

	if (!view)
		return real(key, device);

	nvmlReturn_t result = real(key, &found);

	if (result == NVML_SUCCESS && !is_visible(view, found))
		return NVML_ERROR_NOT_FOUND;
	if (result == NVML_SUCCESS)
		*device = found;
	return result;
}

#define BY_KEY(name)                                                  \
	nvmlReturn_t on_##name(const void *key, nvmlDevice_t *device) \
	{                                                             \
		return get_by_key(real_##name, key, device);          \
	}

BY_KEY(nvmlDeviceGetHandleByPciBusId)
BY_KEY(nvmlDeviceGetHandleByPciBusId_v2)
BY_KEY(nvmlDeviceGetHandleBySerial)
BY_KEY(nvmlDeviceGetHandleByUUID)
BY_KEY(nvmlDeviceGetHandleByUUIDV)

/* ---- Lists of devices. A count of 0 asks how many there are. ---- */

struct device_list {
	unsigned count;
	nvmlDevice_t at[SG_MAX_GPUS];
};

/* In the order of their indices, as NVML gives them. */
static nvmlReturn_t give_visible(nvmlReturn_t result, const struct sg_nvml_view *view,
                                 const struct device_list *all, unsigned *count,
                                 nvmlDevice_t *devices)
{
	unsigned room = devices ? *count : 0, found = 0;

	if (result != NVML_SUCCESS)
		return result;
	for (int index = 0; index < view->card_count; index++) {
		for (unsigned i = 0; i < all->count; i++) {
			const struct sg_nvml_entry *entry = entry_of(view, all->at[i]);

			if (entry && entry->card_index == index && found++ < room)
				devices[found - 1] = all->at[i];
		}
	}
	*count = found;
	return room && found > room ? NVML_ERROR_INSUFFICIENT_SIZE : NVML_SUCCESS;
}

#define LIST_DEVICES(name, parameters, ...)                                                   \
	nvmlReturn_t on_##name parameters                                                     \
	{                                                                                     \
		const struct sg_nvml_view *view = view_for(count);                            \
		struct device_list all = {.count = SG_MAX_GPUS};                              \
                                                                                              \
		if (!view)                                                                    \
			return real_##name(__VA_ARGS__, count, devices);                      \
		return give_visible(real_##name(__VA_ARGS__, &all.count, all.at), view, &all, \
		                    count, devices);                                          \
	}

/* clang-format off */
LIST_DEVICES(nvmlDeviceGetTopologyNearestGpus,
             (nvmlDevice_t device, int level, unsigned *count, nvmlDevice_t *devices), device, level)
LIST_DEVICES(nvmlSystemGetTopologyGpuSet, (unsigned cpu, unsigned *count, nvmlDevice_t *devices), cpu)
LIST_DEVICES(nvmlUnitGetDevices, (void *unit, unsigned *count, nvmlDevice_t *devices), unit)
