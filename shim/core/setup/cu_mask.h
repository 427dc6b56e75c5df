/* Divides an AMD card's compute units among the map's slots on it. */
#ifndef SG_SETUP_CU_MASK_H
#define SG_SETUP_CU_MASK_H

#include "core/setup/slot.h"

/*
 * Gives each GPU of the slot its range, by weight and in the order of the map. A GPU gets none if
 * the slot has no section of its own, if it shares the card with no other, or if a slot would be
 * left with no unit.
 */
void sg_cu_mask_assign(struct sg_slot *slot, const struct sg_site *site);

#endif
