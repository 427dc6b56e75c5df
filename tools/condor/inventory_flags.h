/* The flags of `slotgpu condor inventory`, most of which are those of condor_gpu_discovery. */
#pragma once

#include "condor/cards.h"

struct sg_inventory_flags {
	bool with_properties, with_extra, is_nested, is_flat, is_config, is_packed, divides;
	bool has_backfill;
	enum sg_id_style style;
	unsigned vendors; /* a bit for each */
	int copies, device, cap_mib;
	const char *tag, *prefix, *only, *kept, *shared, *layout;
};

/* The flags point into `argv`. */
bool sg_inventory_flags_parse(struct sg_inventory_flags *flags, int argc, char **argv,
                              struct sg_error *error);

/* Appends the cards that the flags choose. */
void sg_inventory_flags_cards(const struct sg_inventory_flags *flags, const struct sg_node *node,
                              struct sg_gpus *cards);
