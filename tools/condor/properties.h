/* A card's properties, named and spelled as condor_gpu_discovery has them, and three of our own. */
#pragma once

#include <jansson.h>

#include "query/runtime_query.h"

/* An object of ClassAd values as text. The card's memory is divided into `parts`. */
json_t *sg_properties_describe(const struct sg_runtime_query *query, const struct sg_gpu *gpu,
                               bool with_extra, int parts);
