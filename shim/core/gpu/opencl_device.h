/* Which GPU an OpenCL device is. The shim and `slotgpu list` ask in the same way. */
#pragma once

#include "abi/opencl.h"
#include "core/gpu/rocr_agents.h"

/* The loader's functions. */
struct sg_opencl_queries {
	cl_int (*platform_info)(cl_platform_id, cl_uint, size_t, void *, size_t *);
	cl_int (*device_info)(cl_device_id, cl_uint, size_t, void *, size_t *);
};

struct sg_opencl_device {
	char platform[SG_MODEL_SIZE], platform_suffix[16];
	int index; /* in its platform */
	bool is_gpu;
	char model[SG_MODEL_SIZE];
	uint64_t memory_bytes;
	char pci[SG_PCI_SIZE], uuid[SG_UUID_SIZE]; /* empty if it does not tell */
	bool lacks_domain;                         /* it did not tell, so the address has 0000 */
};

/* Call it for each of a platform's devices in order, with agents that were read for that one. */
void sg_opencl_describe(const struct sg_opencl_queries *queries, struct sg_rocr_agents *agents,
                        cl_platform_id platform, cl_device_id device, int index,
                        struct sg_opencl_device *description);

/* Whether the name opencl:PLATFORM:N refers to the device's platform. Sets `index` to N. */
bool sg_opencl_names_platform(const char *name, const struct sg_opencl_device *device, int *index);

/* The GPU in the list that the device is, or NULL. */
struct sg_gpu *sg_opencl_identify(const struct sg_gpus *gpus,
                                  const struct sg_opencl_device *device);
