/* The GPU APIs that a file uses. */
#pragma once

#include "elf/linkage.h"
#include "inspect/image.h"

enum sg_gpu_api {
	SG_USES_CUDA_RUNTIME,
	SG_USES_CUDA_DRIVER,
	SG_USES_NVRTC,
	SG_USES_NVML,
	SG_USES_HIP,
	SG_USES_HSA,
	SG_USES_ROCM_SMI,
	SG_USES_AMD_SMI,
	SG_USES_OPENCL,
	SG_USES_LEVEL_ZERO,
	SG_USES_VULKAN,
	SG_GPU_API_COUNT
};

/* From the weakest sign to the strongest. A file that names a library may load it at run time. */
enum sg_api_use { SG_UNUSED, SG_NAMED, SG_BUILT_IN, SG_LINKED };

struct sg_api_names {
	const char *key, *title, *library;
};

extern const struct sg_api_names sg_gpu_apis[SG_GPU_API_COUNT];

struct sg_api_uses {
	enum sg_api_use of[SG_GPU_API_COUNT];
	int cudart_major;   /* of the libcudart that it links, or 0 */
	bool hides_runtime; /* it has a static CUDA runtime, without the symbols that the guard
	                       needs */
};

/* As fnmatch for each of the patterns, which have spaces between them. */
bool sg_name_matches(const char *name, const char *patterns);

/* The libraries of the vendors' own wheels and toolkits, as such patterns. */
#define SG_CUDA_LIBRARIES                                                                           \
	"libcudart* libcublas* libcudnn* libcufft* libcufile* libcupti* libcurand* libcusolver* "   \
	"libcusparse* libnccl.* libnpp* libnvblas* libnvJitLink* libnvjpeg* libnvrtc* libnvshmem* " \
	"libnvToolsExt*"
#define SG_ROCM_LIBRARIES                                                                              \
	"libamdhip64* libamd_comgr* libamd_smi* libhsa-runtime64* libhipblas* libhipfft* libhiprand* " \
	"libhiprtc* libhipsolver* libhipsparse* libMIOpen* librccl* librocblas* librocfft* librocm* "  \
	"librocprofiler* librocrand* librocsolver* librocsparse* libroctracer* libroctx*"

/* Not among those, as only the node can have them. */
#define SG_NVIDIA_DRIVER "libcuda.so libcuda.so.1 libnvidia-* libnvcuvid.so* libnvoptix.so*"

bool sg_is_vendor_library(const char *path);

bool sg_api_uses_read(struct sg_api_uses *uses, struct sg_image *image,
                      const struct sg_linkage *linkage);
