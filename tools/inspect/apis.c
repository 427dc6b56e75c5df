#include "inspect/apis.h"

#include <fnmatch.h>
#include <string.h>

#include "core/base/system.h"
#include "core/base/text.h"

/* Every CUDA runtime has this among its messages. */
#define RUNTIME_MESSAGE "CUDA driver version is insufficient for CUDA runtime version"
#define LONGEST_NAME sizeof RUNTIME_MESSAGE

const struct sg_api_names sg_gpu_apis[SG_GPU_API_COUNT] = {
	[SG_USES_CUDA_RUNTIME] = {"cuda_runtime", "CUDA runtime", "libcudart"},
	[SG_USES_CUDA_DRIVER] = {"cuda_driver", "CUDA driver", "libcuda"},
	[SG_USES_NVRTC] = {"nvrtc", "NVRTC", "libnvrtc"},
	[SG_USES_NVML] = {"nvml", "NVML", "libnvidia-ml"},
	[SG_USES_HIP] = {"hip", "HIP", "libamdhip64"},
	[SG_USES_HSA] = {"hsa", "HSA", "libhsa-runtime64"},
	[SG_USES_ROCM_SMI] = {"rocm_smi", "ROCm SMI", "librocm_smi64"},
	[SG_USES_AMD_SMI] = {"amd_smi", "AMD SMI", "libamd_smi"},
	[SG_USES_OPENCL] = {"opencl", "OpenCL", "libOpenCL"},
	[SG_USES_LEVEL_ZERO] = {"level_zero", "Level Zero", "libze_loader"},
	[SG_USES_VULKAN] = {"vulkan", "Vulkan", "libvulkan"},
};

/* What follows ".so" if the soname is that library's. Python wheels put a hash before it. */
static const char *after_library(const char *soname, const char *library)
{
	const char *rest = sg_skip_prefix(basename(soname), library) ?: "";

	if (*rest == '-')
		rest += 1 + strspn(rest + 1, "0123456789abcdef");
	return sg_skip_prefix(rest, ".so");
}

static void note_link(struct sg_api_uses *uses, const char *soname)
{
	for (enum sg_gpu_api api = 0; api < SG_GPU_API_COUNT; api++) {
		const char *version = after_library(soname, sg_gpu_apis[api].library);
		uint64_t major;

		if (version)
			uses->of[api] = SG_LINKED;
		if (version && api == SG_USES_CUDA_RUNTIME && *version &&
		    sg_scan_number(version + 1, &major) && major < 100)
			uses->cudart_major = (int)major;
	}
}

static void note_names(struct sg_api_uses *uses, const unsigned char *bytes, size_t size)
{
	const unsigned char *end = bytes + size;

	for (const unsigned char *at = bytes; (at = memmem(at, end - at, ".so", 3)); at++) {
		for (enum sg_gpu_api api = 0; api < SG_GPU_API_COUNT; api++) {
			size_t length = strlen(sg_gpu_apis[api].library);

			if ((size_t)(at - bytes) >= length && !uses->of[api] &&
			    memcmp(at - length, sg_gpu_apis[api].library, length) == 0)
				uses->of[api] = SG_NAMED;
		}
	}
}

bool sg_name_matches(const char *name, const char *patterns)
{
	SG_EACH_PART(pattern, patterns, " ")
		if (fnmatch(pattern, name, 0) == 0)
			return true;
	return false;
}

bool sg_is_vendor_library(const char *path)
{
	return sg_name_matches(basename(path), SG_CUDA_LIBRARIES " " SG_ROCM_LIBRARIES);
}

/* A file that keeps the second but not the first has its symbols, and never sets a device. */
static bool names_runtime_functions(struct sg_image *image)
{
	static const char *const names[] = {"cudaSetDevice", "__cudaRegisterFatBinary"};

	for (size_t i = 0; i < SG_COUNT(names); i++)
		if (sg_image_has_symbol(image, SHT_DYNSYM, names[i]) ||
		    sg_image_has_symbol(image, SHT_SYMTAB, names[i]))
			return true;
	return false;
}

bool sg_api_uses_read(struct sg_api_uses *uses, struct sg_image *image,
                      const struct sg_linkage *linkage)
{
	const struct sg_section *constants = sg_image_section(image, ".rodata");
	const char *own_name = linkage->soname ?: "";
	/* A file has that section if it registers code with the CUDA runtime. */
	bool has_runtime = sg_image_section(image, ".nvFatBinSegment");

	SG_EACH(soname, &linkage->needed)
		note_link(uses, *soname);
	for (uint64_t at = 0; constants && at < constants->size;
	     at += SG_WINDOW_SIZE - LONGEST_NAME) {
		size_t size = sg_min(constants->size - at, SG_WINDOW_SIZE);
		const unsigned char *bytes = sg_image_view(image, constants->offset + at, size);

		if (!bytes)
			return false;
		note_names(uses, bytes, size);
		has_runtime |= memmem(bytes, size, RUNTIME_MESSAGE, sizeof RUNTIME_MESSAGE) != NULL;
	}
	if (has_runtime && uses->of[SG_USES_CUDA_RUNTIME] != SG_LINKED &&
	    !after_library(own_name, "libcudart")) {
		uses->of[SG_USES_CUDA_RUNTIME] = SG_BUILT_IN;
		/* NVIDIA's libraries are all built so, but the program gives them no index. */
		uses->hides_runtime =
			!sg_is_vendor_library(own_name) && !names_runtime_functions(image);
	}
	return true;
}
