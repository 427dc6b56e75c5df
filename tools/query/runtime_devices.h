/* Matches what the runtimes said with the node's GPUs. */
#pragma once

#include "runtime_query.h"

/* Adds what sysfs lacks: models, sizes, indices, MIG instances, and OpenCL GPUs with no address. */
void sg_runtime_devices_complete(const struct sg_runtime_query *query, struct sg_gpus *node);

/* NULL if the API does not show the GPU. */
const struct sg_runtime_device *sg_runtime_devices_find(const struct sg_runtime_query *query,
                                                        enum sg_api api, const struct sg_gpu *gpu);

/* What the runtimes and the kernel say that the GPU can do. */
struct sg_properties sg_runtime_devices_properties(const struct sg_runtime_query *query,
                                                   const struct sg_gpu *gpu);

/* Whether several processes can compute on the GPU at once. It passes unless NVML objects. */
bool sg_runtime_devices_check_sharing(const struct sg_runtime_query *query,
                                      const struct sg_gpu *gpu, struct sg_error *error);

bool sg_runtime_device_is_mig(const struct sg_runtime_device *found);

/* The name opencl:PLATFORM:N for a device. */
void sg_runtime_device_opencl_id(const struct sg_runtime_device *found, char id[SG_ID_SIZE]);
