#include "runtime_devices.h"

#include <string.h>

#include "core/base/text.h"
#include "core/gpu/discover.h"
#include "util/cli.h"

#define ANY_AMD_MODEL "AMD Radeon Graphics" /* libdrm's name for a card that it does not know */

static bool is_instance(const struct sg_sighting *sighting)
{
	return sg_after(sighting->device.uuid, "MIG-") != NULL;
}

static bool shows(const struct sg_sighting *sighting, const struct sg_gpu *gpu)
{
	const struct sg_opencl_device *device = &sighting->device;
	struct sg_gpus just_this = {(struct sg_gpu *)gpu, 1};

	if (sighting->api == SG_API_OPENCL)
		return sg_opencl_identify(&just_this, device) != NULL;
	if (sighting->api == SG_API_HIP || !device->uuid[0] || !gpu->uuid[0])
		return !is_instance(sighting) && strcmp(device->pci, gpu->id) == 0;
	return sg_uuid_starts_with(device->uuid, gpu->uuid);
}

const struct sg_sighting *sg_sightings_find(const struct sg_survey *survey, enum sg_api api,
                                            const struct sg_gpu *gpu)
{
	for (size_t i = 0; i < survey->count; i++)
		if (survey->at[i].api == api && shows(&survey->at[i], gpu))
			return &survey->at[i];
	return NULL;
}

int sg_sightings_index(const struct sg_survey *survey, enum sg_api api, const struct sg_gpu *gpu)
{
	const struct sg_sighting *sighting = sg_sightings_find(survey, api, gpu);

	return sighting ? sighting->index : SG_UNKNOWN;
}

/* The kernel knows an AMD card even where ROCm is only in the jobs' containers. */
static struct sg_properties amd_properties(const struct sg_survey *survey, const struct sg_gpu *gpu)
{
	const struct sg_sighting *hip = sg_sightings_find(survey, SG_API_HIP, gpu);
	struct sg_properties properties = hip ? hip->properties : (struct sg_properties){0};

	sg_gpu_amd_architecture(gpu, properties.architecture);
	properties.capability_major = gpu->amd_target / 10000;
	properties.capability_minor = gpu->amd_target / 100 % 100;
	properties.compute_units = gpu->compute_units;
	properties.clock_mhz = gpu->clock_mhz;
	properties.warp_size = gpu->wave_size;
	return properties;
}

struct sg_properties sg_sightings_properties(const struct sg_survey *survey,
                                             const struct sg_gpu *gpu)
{
	if (gpu->vendor == SG_AMD)
		return amd_properties(survey, gpu);

	/* CUDA shows only one of a node's MIG instances, and NVML shows all. */
	const struct sg_sighting *cuda = sg_sightings_find(survey, SG_API_CUDA, gpu);
	const struct sg_sighting *nvml = sg_sightings_find(survey, SG_API_NVML, gpu);
	struct sg_properties properties = cuda   ? cuda->properties
	                                  : nvml ? nvml->properties
	                                         : (struct sg_properties){0};

	if (nvml)
		SG_COPY(properties.driver_version, nvml->properties.driver_version);
	for (size_t i = 0; i < survey->count && !properties.api_version && gpu->vendor == SG_NVIDIA;
	     i++)
		if (survey->at[i].api == SG_API_CUDA)
			properties.api_version = survey->at[i].properties.api_version;
	if (properties.capability_major)
		SG_FORMAT(properties.architecture, "sm_%d%d", properties.capability_major,
		          properties.capability_minor);
	return properties;
}

void sg_sighting_opencl_id(const struct sg_sighting *sighting, char id[SG_ID_SIZE])
{
	const struct sg_opencl_device *device = &sighting->device;
	char word[40];

	SG_COPY(word, device->platform_suffix[0] ? device->platform_suffix : device->platform);
	word[strcspn(word, ",#;\"'")] = '\0';
	for (char *c = word; *c; c++)
		*c = sg_lower(*c);
	sg_format(id, SG_ID_SIZE, "opencl:%s:%d", word, device->index);
}

static void add_cards_without_proc_files(const struct sg_survey *survey, struct sg_gpus *node)
{
	if (sg_gpus_have_vendor(node, SG_NVIDIA))
		return;
	for (size_t i = 0; i < survey->count; i++) {
		const struct sg_sighting *sighting = &survey->at[i];
		struct sg_gpu gpu = sg_gpu_make(SG_NVIDIA, sighting->device.pci);

		gpu.minor = sighting->minor;
		if (sighting->api == SG_API_NVML && !is_instance(sighting) && gpu.pci[0])
			sg_gpus_append(node, &gpu);
	}
	sg_discover_number(node);
}

static void add_instance(const struct sg_sighting *sighting, struct sg_gpus *node)
{
	const struct sg_gpu *card = sg_gpus_find(node, sighting->device.pci);
	struct sg_gpu gpu = sg_gpu_make(SG_NVIDIA, sighting->device.uuid);

	if (!card || sg_gpus_find(node, gpu.id))
		return;
	SG_COPY(gpu.pci, card->pci);
	gpu.minor = card->minor;
	gpu.numa_node = card->numa_node;
	sg_gpus_append(node, &gpu);
}

static void add_opencl_gpu(const struct sg_sighting *sighting, struct sg_gpus *node)
{
	char id[SG_ID_SIZE];

	sg_sighting_opencl_id(sighting, id);

	struct sg_gpu gpu = sg_gpu_make(SG_OPENCL, id);

	if (sighting->device.is_gpu && !sg_opencl_identify(node, &sighting->device))
		sg_gpus_append(node, &gpu);
}

static void fill_in(const struct sg_survey *survey, struct sg_gpu *gpu)
{
	bool has_name = false;

	for (enum sg_api api = SG_API_CUDA; api < SG_API_COUNT; api++) {
		const struct sg_sighting *sighting = sg_sightings_find(survey, api, gpu);
		const struct sg_opencl_device *device = sighting ? &sighting->device : NULL;

		if (!device)
			continue;
		if (api == SG_API_OPENCL)
			gpu->opencl_index = sighting->index;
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

void sg_sightings_complete(const struct sg_survey *survey, struct sg_gpus *node)
{
	add_cards_without_proc_files(survey, node);
	for (size_t i = 0; i < survey->count; i++)
		if (survey->at[i].api == SG_API_NVML && is_instance(&survey->at[i]))
			add_instance(&survey->at[i], node);
	for (size_t i = 0; i < survey->count; i++)
		if (survey->at[i].api == SG_API_OPENCL)
			add_opencl_gpu(&survey->at[i], node);
	SG_EACH_GPU(gpu, node)
		fill_in(survey, gpu);
}
