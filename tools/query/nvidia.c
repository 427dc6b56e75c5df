/* How CUDA and NVML are asked for their devices. */
#include "abi/nvml.h"
#include "core/base/text.h"
#include "enumerate.h"
#include "runtime_devices.h"
#include "util/array.h"

/* ---- In the child ---- */

static void ask_cuda_properties(int handle, struct sg_properties *properties)
{
	enum { WARP = 10, CLOCK_KHZ = 13, UNITS = 16, ECC = 32, MAJOR = 75, MINOR = 76 };
	int ecc = 0;

	SG_CALL(cuDriverGetVersion, &properties->api_version);
	SG_CALL(cuDeviceGetAttribute, &properties->capability_major, MAJOR, handle);
	SG_CALL(cuDeviceGetAttribute, &properties->capability_minor, MINOR, handle);
	SG_CALL(cuDeviceGetAttribute, &properties->compute_units, UNITS, handle);
	SG_CALL(cuDeviceGetAttribute, &properties->warp_size, WARP, handle);
	if (SG_CALL(cuDeviceGetAttribute, &properties->clock_mhz, CLOCK_KHZ, handle))
		properties->clock_mhz /= 1000;
	properties->has_ecc = SG_CALL(cuDeviceGetAttribute, &ecc, ECC, handle) && ecc;
}

static void enumerate_cuda(void)
{
	int count = 0, handle = 0;

	if (!SG_NEED(cuInit, 0) || !SG_NEED(cuDeviceGetCount, &count))
		return;
	for (int i = 0; i < count && SG_NEED(cuDeviceGet, &handle, i); i++) {
		struct sg_runtime_device found = sg_runtime_device_make(SG_API_CUDA, i);
		struct sg_opencl_device *device = &found.device;
		unsigned char uuid[16];
		char pci[32] = "";

		if (SG_CALL(cuDeviceGetPCIBusId, pci, (int)sizeof pci - 1, handle))
			sg_pci_parse(pci, device->pci);
		if (SG_CALL(cuDeviceGetUuid_v2, uuid, handle) ||
		    SG_CALL(cuDeviceGetUuid, uuid, handle))
			sg_uuid_format(uuid, device->uuid);
		SG_CALL(cuDeviceGetName, device->model, (int)sizeof device->model - 1, handle);
		SG_CALL(cuDeviceTotalMem_v2, &device->memory_bytes, handle);
		ask_cuda_properties(handle, &found.properties);
		sg_runtime_report(&found);
	}
}

static void describe_in_nvml(nvmlDevice_t handle, struct sg_opencl_device *device)
{
	struct sg_nvml_memory memory = {0};
	struct sg_nvml_memory_v2 parts = {.version = SG_NVML_MEMORY_V2};
	char uuid[96] = "";

	SG_CALL(nvmlDeviceGetUUID, handle, uuid, (unsigned)sizeof uuid - 1);
	SG_COPY(device->uuid, uuid);
	SG_CALL(nvmlDeviceGetName, handle, device->model, (unsigned)sizeof device->model - 1);
	SG_CALL(nvmlDeviceGetMemoryInfo, handle, &memory);

	/* A card's size is what can be allocated, as CUDA gives it. */
	device->memory_bytes =
		memory.total -
		(SG_CALL(nvmlDeviceGetMemoryInfo_v2, handle, &parts) ? parts.reserved : 0);
}

static void ask_nvml_properties(nvmlDevice_t card, struct sg_properties *properties)
{
	SG_CALL(nvmlSystemGetDriverVersion, properties->driver_version,
	        (unsigned)sizeof properties->driver_version - 1);
	SG_CALL(nvmlDeviceGetCudaComputeCapability, card, &properties->capability_major,
	        &properties->capability_minor);
}

static void ask_nvml_modes(nvmlDevice_t card, struct sg_runtime_device *found)
{
	enum { MIG_ENABLED = 1, COMPUTE_DEFAULT = 0, COMPUTE_PROHIBITED = 2 };
	unsigned mode = 0, pending = 0;

	found->is_split =
		SG_CALL(nvmlDeviceGetMigMode, card, &mode, &pending) && mode == MIG_ENABLED;
	if (!SG_CALL(nvmlDeviceGetComputeMode, card, &mode))
		return;
	found->forbids_compute = mode == COMPUTE_PROHIBITED;
	found->is_exclusive =
		mode != COMPUTE_DEFAULT && !found->forbids_compute && !found->is_split;
}

static void enumerate_nvml(void)
{
	unsigned count = 0;

	if (!SG_NEED(nvmlInit_v2) || !SG_NEED(nvmlDeviceGetCount_v2, &count))
		return;
	for (unsigned i = 0; i < count; i++) {
		struct sg_runtime_device found = sg_runtime_device_make(SG_API_NVML, (int)i);
		struct sg_nvml_pci pci = {0};
		nvmlDevice_t card = NULL, instance = NULL;
		unsigned instances = 0;

		if (!SG_NEED(nvmlDeviceGetHandleByIndex_v2, i, &card))
			continue;
		if (SG_CALL(nvmlDeviceGetPciInfo_v3, card, &pci))
			sg_pci_parse(pci.text, found.device.pci);
		SG_CALL(nvmlDeviceGetMinorNumber, card, &found.minor);
		describe_in_nvml(card, &found.device);
		ask_nvml_properties(card, &found.properties);
		ask_nvml_modes(card, &found);
		sg_runtime_report(&found);

		SG_CALL(nvmlDeviceGetMaxMigDeviceCount, card, &instances);
		found.index = SG_UNKNOWN;
		for (unsigned j = 0; j < instances; j++) {
			if (SG_CALL(nvmlDeviceGetMigDeviceHandleByIndex, card, j, &instance)) {
				describe_in_nvml(instance, &found.device);
				sg_runtime_report(&found);
			}
		}
	}
}

static const char *name_cuda_code(int code)
{
	const char *name = NULL;

	return SG_CALL(cuGetErrorName, code, &name) ? name : NULL;
}

static const char *name_nvml_code(int code)
{
	return sg_runtime_call_for_text("nvmlErrorString", code);
}

/* ---- With the answers ---- */

static struct sg_properties merge_properties(const struct sg_runtime_query *query,
                                             const struct sg_gpu *gpu)
{
	/* CUDA shows only one of a node's MIG instances, and NVML shows all. */
	const struct sg_runtime_device *cuda = sg_runtime_devices_find(query, SG_API_CUDA, gpu);
	const struct sg_runtime_device *nvml = sg_runtime_devices_find(query, SG_API_NVML, gpu);
	struct sg_properties properties = cuda   ? cuda->properties
	                                  : nvml ? nvml->properties
	                                         : (struct sg_properties){0};

	if (nvml)
		SG_COPY(properties.driver_version, nvml->properties.driver_version);
	for (size_t i = 0; i < query->count && !properties.api_version; i++)
		if (query->at[i].api == SG_API_CUDA)
			properties.api_version = query->at[i].properties.api_version;
	if (properties.capability_major)
		SG_FORMAT(properties.architecture, "sm_%d%d", properties.capability_major,
		          properties.capability_minor);
	return properties;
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

static void add_gpus(const struct sg_runtime_query *query, struct sg_gpus *node)
{
	for (size_t i = 0; i < query->count; i++)
		if (query->at[i].api == SG_API_NVML && sg_runtime_device_is_mig(&query->at[i]))
			add_instance(&query->at[i], node);
}

const struct sg_runtime sg_cuda_runtime = {
	.word = "cuda",
	.title = "CUDA",
	.vendor = SG_NVIDIA,
	.libraries = {"libcuda.so.1"},
	.debug_command = "nvidia-smi -q",
	.enumerate = enumerate_cuda,
	.name_code = name_cuda_code,
	.properties = merge_properties,
};

const struct sg_runtime sg_nvml_runtime = {
	.word = "nvml",
	.title = "NVML",
	.vendor = SG_NVIDIA,
	.libraries = {"libnvidia-ml.so.1"},
	.debug_command = "nvidia-smi -q",
	.enumerate = enumerate_nvml,
	.name_code = name_nvml_code,
	.add_gpus = add_gpus,
};
