#include "runtime_devices.h"

#include <string.h>

#include "core/base/text.h"
#include "core/gpu/discover.h"
#include "util/cli.h"

#define ANY_AMD_MODEL "AMD Radeon Graphics" /* libdrm's name for a card that it does not know */

static bool is_instance(const struct sg_runtime_device *found)
{
	return sg_skip_prefix(found->device.uuid, "MIG-") != NULL;
}

static bool shows(const struct sg_runtime_device *found, const struct sg_gpu *gpu)
{
	const struct sg_opencl_device *device = &found->device;
	struct sg_gpus just_this = {(struct sg_gpu *)gpu, 1};

	if (found->api == SG_API_OPENCL)
		return sg_opencl_identify(&just_this, device) != NULL;
	if (found->api == SG_API_HIP || !device->uuid[0] || !gpu->uuid[0])
		return !is_instance(found) && strcmp(device->pci, gpu->id) == 0;
	return sg_uuid_starts_with(device->uuid, gpu->uuid);
}

const struct sg_runtime_device *sg_runtime_devices_find(const struct sg_runtime_query *query,
                                                        enum sg_api api, const struct sg_gpu *gpu)
{
	for (size_t i = 0; i < query->count; i++)
		if (query->at[i].api == api && shows(&query->at[i], gpu))
			return &query->at[i];
	return NULL;
}

int sg_runtime_devices_index(const struct sg_runtime_query *query, enum sg_api api,
                             const struct sg_gpu *gpu)
{
	const struct sg_runtime_device *found = sg_runtime_devices_find(query, api, gpu);

	return found ? found->index : SG_UNKNOWN;
}

/* The kernel knows an AMD card even where ROCm is only in the jobs' containers. */
static struct sg_properties amd_properties(const struct sg_runtime_query *query,
                                           const struct sg_gpu *gpu)
{
	const struct sg_runtime_device *hip = sg_runtime_devices_find(query, SG_API_HIP, gpu);
	struct sg_properties properties = hip ? hip->properties : (struct sg_properties){0};

	sg_gpu_amd_architecture(gpu, properties.architecture);
	properties.capability_major = gpu->amd_target / 10000;
	properties.capability_minor = gpu->amd_target / 100 % 100;
	properties.compute_units = gpu->compute_units;
	properties.clock_mhz = gpu->clock_mhz;
	properties.warp_size = gpu->wave_size;
	return properties;
}

struct sg_properties sg_runtime_devices_properties(const struct sg_runtime_query *query,
                                                   const struct sg_gpu *gpu)
{
	if (gpu->vendor == SG_AMD)
		return amd_properties(query, gpu);

	/* CUDA shows only one of a node's MIG instances, and NVML shows all. */
	const struct sg_runtime_device *cuda = sg_runtime_devices_find(query, SG_API_CUDA, gpu);
	const struct sg_runtime_device *nvml = sg_runtime_devices_find(query, SG_API_NVML, gpu);
	struct sg_properties properties = cuda   ? cuda->properties
	                                  : nvml ? nvml->properties
	                                         : (struct sg_properties){0};

	if (nvml)
		SG_COPY(properties.driver_version, nvml->properties.driver_version);
	for (size_t i = 0; i < query->count && !properties.api_version && gpu->vendor == SG_NVIDIA;
	     i++)
		if (query->at[i].api == SG_API_CUDA)
			properties.api_version = query->at[i].properties.api_version;
	if (properties.capability_major)
		SG_FORMAT(properties.architecture, "sm_%d%d", properties.capability_major,
		          properties.capability_minor);
	return properties;
}

void sg_runtime_device_opencl_id(const struct sg_runtime_device *found, char id[SG_ID_SIZE])
{
	const struct sg_opencl_device *device = &found->device;
	char word[40];

	SG_COPY(word, device->platform_suffix[0] ? device->platform_suffix : device->platform);
	word[strcspn(word, ",#;\"'")] = '\0';
	for (char *c = word; *c; c++)
		*c = sg_lower(*c);
	sg_format(id, SG_ID_SIZE, "opencl:%s:%d", word, device->index);
}

static void add_cards_without_proc_files(const struct sg_runtime_query *query, struct sg_gpus *node)
{
	if (sg_gpus_have_vendor(node, SG_NVIDIA))
		return;
	for (size_t i = 0; i < query->count; i++) {
		const struct sg_runtime_device *found = &query->at[i];
		struct sg_gpu gpu = sg_gpu_make(SG_NVIDIA, found->device.pci);

		gpu.minor = found->minor;
		if (found->api == SG_API_NVML && !is_instance(found) && gpu.pci[0])
			sg_gpus_append(node, &gpu);
	}
	sg_discover_number(node);
}

static void add_instance(const struct sg_runtime_device *found, struct sg_gpus *node)
{
	const struct sg_gpu *card = sg_gpus_find(node, found->device.pci);
	struct sg_gpu gpu = sg_gpu_make(SG_NVIDIA, found->device.uuid);

	if (!card || sg_gpus_find(node, gpu.id))
		return;
	SG_COPY(gpu.pci, card->pci);
	gpu.minor = card->minor;
	gpu.numa_node = card->numa_node;
	sg_gpus_append(node, &gpu);
}

static void add_opencl_gpu(const struct sg_runtime_device *found, struct sg_gpus *node)
{
	char id[SG_ID_SIZE];

	sg_runtime_device_opencl_id(found, id);

	struct sg_gpu gpu = sg_gpu_make(SG_OPENCL, id);

	if (found->device.is_gpu && !sg_opencl_identify(node, &found->device))
		sg_gpus_append(node, &gpu);
}

static void fill_in(const struct sg_runtime_query *query, struct sg_gpu *gpu)
{
	bool has_name = false;

	for (enum sg_api api = SG_API_CUDA; api < SG_API_COUNT; api++) {
		const struct sg_runtime_device *found = sg_runtime_devices_find(query, api, gpu);
		const struct sg_opencl_device *device = found ? &found->device : NULL;

		if (!device)
			continue;
		if (api == SG_API_OPENCL)
			gpu->opencl_index = found->index;
		if (api == SG_API_OPENCL && gpu->vendor != SG_OPENCL)
			continue;
		if (!has_name && device->model[0] && strcmp(device->model, ANY_AMD_MODEL) != 0) {
			SG_COPY(gpu->model, device->model);
			has_name = true;
		}
		if (!gpu->memory_bytes)
			gpu->memory_bytes = device->memory_bytes;
		if (api == SG_API_NVML && !gpu->uuid[0])
			SG_COPY(gpu->uuid, device->uuid);
	}
}

void sg_runtime_devices_complete(const struct sg_runtime_query *query, struct sg_gpus *node)
{
	add_cards_without_proc_files(query, node);
	for (size_t i = 0; i < query->count; i++)
		if (query->at[i].api == SG_API_NVML && is_instance(&query->at[i]))
			add_instance(&query->at[i], node);
	for (size_t i = 0; i < query->count; i++)
		if (query->at[i].api == SG_API_OPENCL)
			add_opencl_gpu(&query->at[i], node);
	SG_EACH_GPU(gpu, node)
		fill_in(query, gpu);
}
