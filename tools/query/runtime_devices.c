#include "runtime_devices.h"

#include <limits.h>
#include <string.h>
#include <unistd.h>

#include "core/base/system.h"
#include "core/base/text.h"

#define ANY_AMD_MODEL "AMD Radeon Graphics" /* libdrm's name for a card that it does not know */

bool sg_runtime_device_is_mig(const struct sg_runtime_device *found)
{
	return sg_skip_prefix(found->device.uuid, "MIG-") != NULL;
}

static bool shows(const struct sg_runtime_device *found, const struct sg_gpu *gpu)
{
	const struct sg_opencl_device *device = &found->device;
	struct sg_gpus just_this = {(struct sg_gpu *)gpu, 1};

	if (found->api == SG_API_OPENCL)
		return sg_opencl_identify(&just_this, device) != NULL;
	if (!device->uuid[0] || !gpu->uuid[0])
		return !sg_runtime_device_is_mig(found) && strcmp(device->pci, gpu->id) == 0;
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

struct sg_properties sg_runtime_devices_properties(const struct sg_runtime_query *query,
                                                   const struct sg_gpu *gpu)
{
	const struct sg_runtime *runtime = sg_runtimes[sg_vendor_api(gpu->vendor)];

	return runtime->properties ? runtime->properties(query, gpu) : (struct sg_properties){0};
}

/* Its server is then the card's one process, and works for all the others. */
static bool does_mps_run(void)
{
	char socket[PATH_MAX];

	SG_FORMAT(socket, "%s/control",
	          sg_env_setting(environ, "CUDA_MPS_PIPE_DIRECTORY") ?: "/tmp/nvidia-mps");
	return access(socket, F_OK) == 0;
}

bool sg_runtime_devices_check_sharing(const struct sg_runtime_query *query,
                                      const struct sg_gpu *gpu, struct sg_error *error)
{
	const struct sg_runtime_device *found = sg_runtime_devices_find(query, SG_API_NVML, gpu);

	if (!found || !found->is_exclusive || does_mps_run())
		return true;
	return SG_FAIL(error,
	               "the GPU %s is in exclusive-process mode, so a second job on it would fail; "
	               "to share it, run: sudo nvidia-smi -i %s -c DEFAULT",
	               gpu->id, gpu->pci);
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

static void fill_in(const struct sg_runtime_query *query, struct sg_gpu *gpu)
{
	bool has_name = false;

	SG_EACH_API(api) {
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
	SG_EACH_API(api)
		if (sg_runtimes[api]->add_gpus)
			sg_runtimes[api]->add_gpus(query, node);
	SG_EACH_GPU(gpu, node)
		fill_in(query, gpu);
}
