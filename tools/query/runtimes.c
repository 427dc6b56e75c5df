#include "runtimes.h"

#include <dlfcn.h>
#include <link.h>
#include <string.h>

#include "abi/nvml.h"
#include "core/base/text.h"

#define MOST_HANDLES 512

#define NO_SUCH_FUNCTION (-1)
#define NAMES(...) ((const char *const[]){__VA_ARGS__, NULL})

const char *const *const sg_runtime_names[SG_API_COUNT] = {
	[SG_API_CUDA] = NAMES("libcuda.so.1"),
	[SG_API_NVML] = NAMES("libnvidia-ml.so.1"),
	[SG_API_HIP] = NAMES("libamdhip64.so.7", "libamdhip64.so.6", "libamdhip64.so.5",
                             "libamdhip64.so", "/opt/rocm/lib/libamdhip64.so"),
	[SG_API_OPENCL] = NAMES("libOpenCL.so.1", "libOpenCL.so"),
};

static void *library;
static struct sg_query_status probe;

/* glibc and musl both put the name of the file that they miss right before these words. */
static bool says_absent(const char *error, const char *name)
{
	const char *rest = strstr(error, name);

	rest = rest ? rest + strlen(name) : "";
	return sg_skip_prefix(rest, ": cannot open shared object file: No such") ||
	       sg_skip_prefix(rest, ": No such");
}

static bool load(const char *const *names)
{
	struct link_map *object;

	for (; *names && !(library = dlopen(*names, RTLD_LAZY | RTLD_LOCAL)); names++) {
		const char *error = dlerror();

		if (error && !probe.load_error[0] && !says_absent(error, *names))
			SG_COPY(probe.load_error, error);
	}
	if (library && dlinfo(library, RTLD_DI_LINKMAP, &object) == 0)
		SG_COPY(probe.library, object->l_name);
	return library != NULL;
}

static int note_companion(struct dl_phdr_info *object, size_t size, void *unused)
{
	(void)size, (void)unused;
	if (strstr(object->dlpi_name, "/libhsa-runtime64."))
		SG_COPY(probe.rocr, object->dlpi_name);
	if (strstr(object->dlpi_name, "/libamd_comgr."))
		SG_COPY(probe.comgr, object->dlpi_name);
	return 0;
}

static bool keep_failure(const char *call, int code)
{
	if (code && !probe.code) {
		SG_COPY(probe.failed_call, call);
		probe.code = code;
	}
	return code == 0;
}

#define RESULT(name, ...)                                            \
	({                                                           \
		int (*function)() = (int (*)())dlsym(library, name); \
		function ? function(__VA_ARGS__) : NO_SUCH_FUNCTION; \
	})

/* Whether the library has the function, and it returns 0. The probe keeps a NEED that fails. */
#define CALL(name, ...) ({ RESULT(#name, __VA_ARGS__) == 0; })
#define NEED(name, ...) keep_failure(#name, RESULT(#name, __VA_ARGS__))

static void name_code(enum sg_api api)
{
	const char *(*describe)(int) = (const char *(*)(int))dlsym(
		library, api == SG_API_NVML ? "nvmlErrorString" : "hipGetErrorName");
	const char *name = NULL;

	if (probe.code == NO_SUCH_FUNCTION)
		name = "no such function";
	else if (describe)
		name = describe(probe.code);
	else if (!CALL(cuGetErrorName, probe.code, &name))
		name = NULL;
	SG_COPY(probe.code_name, name);
}

static struct sg_runtime_device begin(enum sg_api api, int index)
{
	return (struct sg_runtime_device){.api = api, .index = index, .minor = SG_UNKNOWN};
}

static void ask_cuda_properties(int handle, struct sg_properties *properties)
{
	enum { WARP = 10, CLOCK_KHZ = 13, UNITS = 16, ECC = 32, MAJOR = 75, MINOR = 76 };
	int ecc = 0;

	CALL(cuDriverGetVersion, &properties->api_version);
	CALL(cuDeviceGetAttribute, &properties->capability_major, MAJOR, handle);
	CALL(cuDeviceGetAttribute, &properties->capability_minor, MINOR, handle);
	CALL(cuDeviceGetAttribute, &properties->compute_units, UNITS, handle);
	CALL(cuDeviceGetAttribute, &properties->warp_size, WARP, handle);
	if (CALL(cuDeviceGetAttribute, &properties->clock_mhz, CLOCK_KHZ, handle))
		properties->clock_mhz /= 1000;
	properties->has_ecc = CALL(cuDeviceGetAttribute, &ecc, ECC, handle) && ecc;
}

static void enumerate_cuda(sg_report_fn *report)
{
	int count = 0, handle = 0;

	if (!NEED(cuInit, 0) || !NEED(cuDeviceGetCount, &count))
		return;
	for (int i = 0; i < count && NEED(cuDeviceGet, &handle, i); i++) {
		struct sg_runtime_device found = begin(SG_API_CUDA, i);
		struct sg_opencl_device *device = &found.device;
		unsigned char uuid[16];
		char pci[32] = "";

		if (CALL(cuDeviceGetPCIBusId, pci, (int)sizeof pci - 1, handle))
			sg_pci_parse(pci, device->pci);
		if (CALL(cuDeviceGetUuid_v2, uuid, handle) || CALL(cuDeviceGetUuid, uuid, handle))
			sg_uuid_format(uuid, device->uuid);
		CALL(cuDeviceGetName, device->model, (int)sizeof device->model - 1, handle);
		CALL(cuDeviceTotalMem_v2, &device->memory_bytes, handle);
		ask_cuda_properties(handle, &found.properties);
		report(&found);
	}
}

static void describe_in_nvml(nvmlDevice_t handle, struct sg_opencl_device *device)
{
	struct sg_nvml_memory memory = {0};
	struct sg_nvml_memory_v2 parts = {.version = SG_NVML_MEMORY_V2};
	char uuid[96] = "";

	CALL(nvmlDeviceGetUUID, handle, uuid, (unsigned)sizeof uuid - 1);
	SG_COPY(device->uuid, uuid);
	CALL(nvmlDeviceGetName, handle, device->model, (unsigned)sizeof device->model - 1);
	CALL(nvmlDeviceGetMemoryInfo, handle, &memory);

	/* A card's size is what can be allocated, as CUDA gives it. */
	device->memory_bytes =
		memory.total -
		(CALL(nvmlDeviceGetMemoryInfo_v2, handle, &parts) ? parts.reserved : 0);
}

static void ask_nvml_properties(nvmlDevice_t card, struct sg_properties *properties)
{
	CALL(nvmlSystemGetDriverVersion, properties->driver_version,
	     (unsigned)sizeof properties->driver_version - 1);
	CALL(nvmlDeviceGetCudaComputeCapability, card, &properties->capability_major,
	     &properties->capability_minor);
}

static void ask_nvml_modes(nvmlDevice_t card, struct sg_runtime_device *found)
{
	enum { MIG_ENABLED = 1, COMPUTE_PROHIBITED = 2 };
	unsigned mode = 0, pending = 0;

	found->is_split = CALL(nvmlDeviceGetMigMode, card, &mode, &pending) && mode == MIG_ENABLED;
	found->forbids_compute =
		CALL(nvmlDeviceGetComputeMode, card, &mode) && mode == COMPUTE_PROHIBITED;
}

static void enumerate_nvml(sg_report_fn *report)
{
	unsigned count = 0;

	if (!NEED(nvmlInit_v2) || !NEED(nvmlDeviceGetCount_v2, &count))
		return;
	for (unsigned i = 0; i < count; i++) {
		struct sg_runtime_device found = begin(SG_API_NVML, (int)i);
		struct sg_nvml_pci pci = {0};
		nvmlDevice_t card = NULL, instance = NULL;
		unsigned instances = 0;

		if (!NEED(nvmlDeviceGetHandleByIndex_v2, i, &card))
			continue;
		if (CALL(nvmlDeviceGetPciInfo_v3, card, &pci))
			sg_pci_parse(pci.text, found.device.pci);
		CALL(nvmlDeviceGetMinorNumber, card, &found.minor);
		describe_in_nvml(card, &found.device);
		ask_nvml_properties(card, &found.properties);
		ask_nvml_modes(card, &found);
		report(&found);

		CALL(nvmlDeviceGetMaxMigDeviceCount, card, &instances);
		found.index = SG_UNKNOWN;
		for (unsigned j = 0; j < instances; j++) {
			if (CALL(nvmlDeviceGetMigDeviceHandleByIndex, card, j, &instance)) {
				describe_in_nvml(instance, &found.device);
				report(&found);
			}
		}
	}
}

/* The layout of hipDeviceProp_t changes between releases, so its text is searched for instead. */
static void ask_hip_properties(int device, struct sg_properties *properties)
{
	enum { ECC = 0 };
	_Alignas(16) char all[8192] = "";
	int ecc = 0;

	CALL(hipDriverGetVersion, &properties->api_version);
	properties->has_ecc = CALL(hipDeviceGetAttribute, &ecc, ECC, device) && ecc;
	properties->has_xnack = CALL(hipGetDeviceProperties, all, device) &&
	                        memmem(all, sizeof all, ":xnack+", strlen(":xnack+"));
}

static void enumerate_hip(sg_report_fn *report)
{
	int count = 0;

	if (!NEED(hipGetDeviceCount, &count))
		return;

	char previous[SG_PCI_SIZE] = "", pci[32] = "";

	for (int i = 0, partition = 0; i < count; i++) {
		struct sg_runtime_device found = begin(SG_API_HIP, i);
		struct sg_opencl_device *device = &found.device;

		if (!CALL(hipDeviceGetPCIBusId, pci, (int)sizeof pci - 1, i) ||
		    !sg_pci_parse(pci, device->pci))
			continue;

		/* HIP prints function 0 for each of a card's partitions, which come in order. */
		partition = strcmp(previous, device->pci) == 0 ? partition + 1 : 0;
		SG_COPY(previous, device->pci);
		if (partition)
			device->pci[strlen(device->pci) - 1] = (char)('0' + partition);
		CALL(hipDeviceGetName, device->model, (int)sizeof device->model - 1, i);
		CALL(hipDeviceTotalMem, &device->memory_bytes, i);
		ask_hip_properties(i, &found.properties);
		report(&found);
	}
}

static void enumerate_opencl(sg_report_fn *report)
{
	cl_platform_id platforms[MOST_HANDLES];
	cl_device_id devices[MOST_HANDLES];
	cl_uint platform_count = 0;
	int gpu_count = 0;

	if (!NEED(clGetPlatformIDs, MOST_HANDLES, platforms, &platform_count))
		return;

	const struct sg_opencl_queries queries = {dlsym(library, "clGetPlatformInfo"),
	                                          dlsym(library, "clGetDeviceInfo")};

	for (cl_uint p = 0; p < platform_count && p < MOST_HANDLES; p++) {
		cl_uint count = 0;

		if (!CALL(clGetDeviceIDs, platforms[p], (cl_device_type)CL_DEVICE_TYPE_ALL,
		          MOST_HANDLES, devices, &count))
			continue;
		for (cl_uint i = 0; i < count && i < MOST_HANDLES; i++) {
			struct sg_runtime_device found = begin(SG_API_OPENCL, SG_UNKNOWN);

			sg_opencl_describe(&queries, platforms[p], devices[i], (int)i,
			                   &found.device);
			if (found.device.is_gpu)
				found.index = gpu_count++;
			report(&found);
		}
	}
}

void sg_runtime_enumerate(enum sg_api api, sg_report_fn *report, sg_progress_fn *progress)
{
	static void (*const enumerators[SG_API_COUNT])(sg_report_fn *) = {
		[SG_API_CUDA] = enumerate_cuda,
		[SG_API_NVML] = enumerate_nvml,
		[SG_API_HIP] = enumerate_hip,
		[SG_API_OPENCL] = enumerate_opencl,
	};

	if (load(sg_runtime_names[api])) {
		dl_iterate_phdr(note_companion, NULL);
		progress(&probe);
		enumerators[api](report);
		dl_iterate_phdr(note_companion, NULL);
	}
	if (probe.code)
		name_code(api);
	probe.end = SG_ANSWERED;
	progress(&probe);
}
