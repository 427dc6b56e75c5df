/*
 * The whole PCI addresses of a ROCm runtime's devices. AMD's OpenCL leaves out the domain, in which
 * alone a node's MI300As differ, and HIP before release 7 gives function 0 for all of a card's
 * partitions. But both list ROCr's agents in order, and ROCr tells the whole address.
 */
#pragma once

#include "core/gpu/visibility.h"

/* The agents that no device has been matched with yet. Starts as {0}. */
struct sg_rocr_agents {
	struct sg_gpus gpus;
	struct sg_pick unmatched;
};

enum sg_address_gap { SG_LACKS_DOMAIN, SG_LACKS_FUNCTION };

/*
 * Reads the agents that the runtime has kept, once it has started; none if ROCr is not running.
 * `find` gives ROCr's functions by name. The caller frees `agents->gpus`.
 */
void sg_rocr_agents_read(struct sg_rocr_agents *agents, void *(*find)(const char *name),
                         enum sg_reader runtime, char *const *env);

/* Call it for each device in the runtime's order. False, with `pci` as it was, if none fits. */
bool sg_rocr_agents_complete(struct sg_rocr_agents *agents, enum sg_address_gap gap,
                             char pci[SG_PCI_SIZE]);
