/* How HIP is asked for its devices. */
#include <unistd.h>

#include "core/base/text.h"
#include "core/gpu/amd.h"
#include "enumerate.h"
#include "runtime_devices.h"

/* The layout of hipDeviceProp_t changes between releases, so its text is searched for instead. */
static void ask_hip_properties(int device, struct sg_properties *properties)
{
	enum { ECC = 0 };
	_Alignas(16) char all[8192] = "";
	int ecc = 0;

	SG_CALL(hipDriverGetVersion, &properties->api_version);
	properties->has_ecc = SG_CALL(hipDeviceGetAttribute, &ecc, ECC, device) && ecc;
	properties->has_xnack = SG_CALL(hipGetDeviceProperties, all, device) &&
	                        memmem(all, sizeof all, ":xnack+", strlen(":xnack+"));
}

static void enumerate_hip(void)
{
	int count = 0;

	if (!SG_NEED(hipGetDeviceCount, &count))
		return;

	struct sg_rocr_agents agents = {0};
	char pci[32] = "";

	sg_rocr_agents_read(&agents, sg_runtime_rocr_function, SG_READ_RUNTIME, environ);
	for (int i = 0; i < count; i++) {
		struct sg_runtime_device found = sg_runtime_device_make(SG_API_HIP, i);
		struct sg_opencl_device *device = &found.device;

		if (!SG_CALL(hipDeviceGetPCIBusId, pci, (int)sizeof pci - 1, i) ||
		    !sg_pci_parse(pci, device->pci))
			continue;
		sg_rocr_agents_complete(&agents, SG_LACKS_FUNCTION, device->pci);
		SG_CALL(hipDeviceGetName, device->model, (int)sizeof device->model - 1, i);
		SG_CALL(hipDeviceTotalMem, &device->memory_bytes, i);
		ask_hip_properties(i, &found.properties);
		sg_runtime_report(&found);
	}
	sg_gpus_free(&agents.gpus);
}

static const char *name_code(int code)
{
	return sg_runtime_call_for_text("hipGetErrorName", code);
}

/* The kernel knows an AMD card even where ROCm is only in the jobs' containers. */
static struct sg_properties merge_properties(const struct sg_runtime_query *query,
                                             const struct sg_gpu *gpu)
{
	const struct sg_runtime_device *hip = sg_runtime_devices_find(query, SG_API_HIP, gpu);
	struct sg_properties properties = hip ? hip->properties : (struct sg_properties){0};

	sg_amd_architecture(gpu, properties.architecture);
	properties.capability_major = gpu->amd_target / 10000;
	properties.capability_minor = gpu->amd_target / 100 % 100;
	properties.compute_units = gpu->compute_units;
	properties.clock_mhz = gpu->clock_mhz;
	properties.warp_size = gpu->wave_size;
	return properties;
}

const struct sg_runtime sg_hip_runtime = {
	.word = "hip",
	.title = "HIP",
	.vendor = SG_AMD,
	.libraries = {"libamdhip64.so.7", "libamdhip64.so.6", "libamdhip64.so.5", "libamdhip64.so",
                      "/opt/rocm/lib/libamdhip64.so"},
	.debug_command = "HSAKMT_DEBUG_LEVEL=7 rocminfo",
	.enumerate = enumerate_hip,
	.name_code = name_code,
	.properties = merge_properties,
};
