/*
 * Finds out which of ROCr's agents each HIP device is. Names cannot tell: older HIP releases give
 * PCI function 0 for every partition of a card, and partitions can share a UUID. But HIP asks ROCr
 * for the address of each agent that it keeps, in the order of its device numbers.
 */
#pragma once

#include "job/recorder.h"

/* Call it when the code at `caller` has asked ROCr for the card's address. */
void sg_hip_agents_note(struct sg_card *card, const void *caller);

/* The card that HIP asked about first, second and so on, from 0. NULL past the last. */
struct sg_card *sg_hip_agent(int position);

/* When HIP is loaded anew. */
void sg_hip_agents_forget(void);

/* Whether that code is libamdhip64's. */
bool sg_hip_contains(const void *address);
