/* Matches what the runtimes said with the node's GPUs. */
#ifndef SG_TOOLS_QUERY_RUNTIME_DEVICES_H
#define SG_TOOLS_QUERY_RUNTIME_DEVICES_H

#include "runtime_query.h"

/* Adds what sysfs lacks: models, sizes, indices, MIG instances, and OpenCL GPUs with no address. */
void sg_sightings_complete(const struct sg_survey *survey, struct sg_gpus *node);

/* The GPU's index in the API, or SG_UNKNOWN. */
int sg_sightings_index(const struct sg_survey *survey, enum sg_api api, const struct sg_gpu *gpu);

/* NULL if the API does not show the GPU. */
const struct sg_sighting *sg_sightings_find(const struct sg_survey *survey, enum sg_api api,
                                            const struct sg_gpu *gpu);

/* What the runtimes and the kernel say that the GPU can do. */
struct sg_properties sg_sightings_properties(const struct sg_survey *survey,
                                             const struct sg_gpu *gpu);

/* The name opencl:PLATFORM:N for a device. */
void sg_sighting_opencl_id(const struct sg_sighting *sighting, char id[SG_ID_SIZE]);

#endif
