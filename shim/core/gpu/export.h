/*
 * Writes visibility lists: the ones that a job's environment gets, and the runtimes' private one.
 */
#pragma once

#include "core/gpu/visibility.h"

#define SG_NO_GPU "-1" /* an empty value shows every GPU in HIP 5 */

enum sg_export { SG_EXPORT_AUTO, SG_EXPORT_UUIDS, SG_EXPORT_INDICES };

/* Sets the variables for a job with that slot. The caller frees them, whatever the result. */
bool sg_export_variables(const struct sg_gpus *slot, const struct sg_gpus *node,
                         enum sg_export style, struct sg_variables *exported);
void sg_export_free(struct sg_variables *exported);

/*
 * The list that makes libcuda or ROCr enumerate `pick` when only the device files of the slot and
 * its siblings can be opened. For the caller to free; NULL if memory ran out.
 */
char *sg_export_private(const struct sg_gpus *slot, const struct sg_gpus *siblings,
                        const struct sg_pick *pick);

/*
 * The numbers of the slot's GPUs in a process without the shim, for the caller to free; or NULL if
 * they all have UUIDs. False if memory ran out.
 */
bool sg_export_bare_numbers(const struct sg_gpus *slot, const struct sg_gpus *node, char **numbers);
