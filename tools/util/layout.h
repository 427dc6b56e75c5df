/* Deals GPUs into the slots of a new map. */
#pragma once

#include "core/config/map.h"
#include "core/gpu/names.h"

/* All zeros make one slot for each GPU. */
struct sg_layout {
	int slots;
	bool by_numa;
	int copies; /* of each slot */
	bool divides_memory;
};

/* Adds slot1, slot2 and so on. A slot never mixes vendors. */
bool sg_layout_deal(const struct sg_layout *layout, const struct sg_gpus *gpus, struct sg_map *map,
                    struct sg_error *error);

/* A card that is split into MIG instances can be used only through them. */
bool sg_layout_is_split(const struct sg_gpus *gpus, const struct sg_gpu *card);

/* Adds the next numbered slot, as one of that many equal shares of the GPUs. */
bool sg_layout_add_share(struct sg_map *map, const struct sg_gpus *gpus, int shares,
                         bool divides_memory, struct sg_error *error);

/* Adds one slot, with its GPUs by their stable names. NULL on failure. */
struct sg_map_slot *sg_layout_add(struct sg_map *map, const char *name, const struct sg_gpus *gpus,
                                  struct sg_error *error);
