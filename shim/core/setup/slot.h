/* A job's slot, and the rules that decide it. */
#pragma once

#include "core/gpu/names.h"
#include "core/scheduler/scheduler.h"

struct sg_slot {
	char name[SG_SLOT_NAME_SIZE]; /* empty if the GPUs were just listed */
	struct sg_gpus gpus;          /* in slot order */
	struct sg_limits limits;
	uint32_t turn_ppm; /* its weight against that of all the map's slots on its GPUs, or 0 */
	bool is_granted;   /* something has decided the GPUs, so they can only be narrowed */
};

/* The node, with the map that describes it. */
struct sg_site {
	struct sg_map map;
	struct sg_gpus gpus;
	bool is_complete; /* see struct sg_scope */
};

/* Adds what only the vendors' runtimes know. Returns whether the list is now complete. */
typedef bool sg_complete_node_fn(struct sg_gpus *gpus);

/* `complete` may be NULL. Free the site whatever the result. */
bool sg_site_load(struct sg_site *site, const char *map_path, sg_complete_node_fn *complete,
                  struct sg_error *error);
void sg_site_free(struct sg_site *site);

/* The GPUs of one of the map's slots. An error names the file and the line. */
bool sg_site_slot_gpus(const struct sg_site *site, const struct sg_map_slot *section,
                       struct sg_gpus *gpus, struct sg_error *error);

/* Each of these changes `slot`, which starts as {0} or as a copy of an outer job's. */
bool sg_slot_from_assignment(struct sg_slot *slot, const struct sg_site *site,
                             const struct sg_assignment *assignment, struct sg_error *error);
bool sg_slot_from_name(struct sg_slot *slot, const struct sg_site *site, const char *name,
                       struct sg_error *error);
bool sg_slot_from_list(struct sg_slot *slot, const struct sg_site *site, const char *list,
                       struct sg_error *error);

/*
 * Gives each AMD GPU of the slot its range of compute units, by weight and in the order of the map.
 * A GPU gets none if the slot has no section of its own, if it shares the card with no other, or if
 * a slot would be left with no unit.
 */
void sg_cu_mask_assign(struct sg_slot *slot, const struct sg_site *site);

/* The slot's limits on one of its GPUs. */
struct sg_limits sg_slot_limits_on(const struct sg_slot *slot, const struct sg_gpu *gpu);

/* The part of one of its GPUs that the slot holds. */
uint32_t sg_slot_share_ppm(const struct sg_slot *slot, const struct sg_gpu *gpu);

/* The slot's GPUs if they are that vendor's; else an empty list. */
const struct sg_gpus *sg_slot_gpus_of(const struct sg_slot *slot, enum sg_vendor vendor);
