#include "core/setup/slot.h"

#include <string.h>

#include "core/base/choices.h"
#include "core/base/text.h"
#include "core/gpu/discover.h"

bool sg_site_load(struct sg_site *site, const char *map_path, sg_complete_node_fn *complete,
                  struct sg_error *error)
{
	if (!sg_discover("", &site->gpus))
		return SG_NO_MEMORY(error);
	if (!sg_map_load(&site->map, map_path, error))
		return false;
	site->is_complete = complete && complete(&site->gpus);
	return site->is_complete || sg_map_complete_node(&site->map, &site->gpus) ||
	       SG_NO_MEMORY(error);
}

void sg_site_free(struct sg_site *site)
{
	sg_map_free(&site->map);
	sg_gpus_free(&site->gpus);
}

static struct sg_scope node_scope(const struct sg_site *site)
{
	return (struct sg_scope){
		.gpus = &site->gpus,
		.inventory = &site->map.inventory,
		.is_complete = site->is_complete,
	};
}

bool sg_site_slot_gpus(const struct sg_site *site, const struct sg_map_slot *section,
                       struct sg_gpus *gpus, struct sg_error *error)
{
	struct sg_scope scope = node_scope(site);

	if (!section->gpus)
		sg_error_set(error,
		             "slot %s names no GPUs; add a line 'gpus = LIST' or 'gpus = none'",
		             section->name);
	else if (sg_names_resolve(&scope, section->gpus, 0, gpus, NULL, error))
		return true;
	return SG_FAIL_IN(error, "%s:%d: ", site->map.path, section->line);
}

/* The map's section for a slot: its own, else its parent's (slot1 for slot1_2), else NULL. */
static const struct sg_map_slot *section_for(const struct sg_site *site, const char *slot_name)
{
	const struct sg_map_slot *section = sg_map_find(&site->map, slot_name);
	char parent[SG_SLOT_NAME_SIZE];
	int number;

	SG_COPY(parent, slot_name);

	char *suffix = strrchr(parent, '_');

	if (section || !suffix || !sg_parse_int(suffix + 1, &number))
		return section;
	*suffix = '\0';
	return sg_map_find(&site->map, parent);
}

static uint32_t turn_ppm(const struct sg_map *map, const struct sg_map_slot *section, int shares)
{
	uint64_t all = 0, own = (uint64_t)section->limits.weight * (uint64_t)shares;

	for (const struct sg_map_slot *other = map->slots; other; other = other->hh.next)
		if (section->gpus && other->gpus && strcmp(section->gpus, other->gpus) == 0)
			all += other->limits.weight;
	return own < all ? (uint32_t)(own * SG_WHOLE / all) : 0;
}

/* `share` is what one mention of a GPU gives, and `shares` the most that a GPU has. */
static void take_shares(struct sg_slot *slot, const struct sg_limits *share, int shares)
{
	struct sg_limits limits = *share;

	sg_limits_multiply(&limits, shares);
	sg_limits_narrow(&slot->limits, &limits);
	SG_EACH_GPU(gpu, &slot->gpus) {
		struct sg_limits fewer = {.memory_bytes = share->memory_bytes,
		                          .memory_ppm = share->memory_ppm};

		if (gpu->shares < 1 || gpu->shares >= shares)
			continue;
		sg_limits_multiply(&fewer, gpu->shares);
		sg_limits_narrow(&gpu->part, &fewer);
	}
}

static void take_limits(struct sg_slot *slot, const struct sg_map *map,
                        const struct sg_map_slot *section, int shares)
{
	take_shares(slot, &section->limits, shares);
	if (!slot->turn_ppm)
		slot->turn_ppm = turn_ppm(map, section, shares);
}

static void take_gpus(struct sg_slot *slot, struct sg_gpus gpus)
{
	sg_gpus_free(&slot->gpus);
	slot->gpus = gpus;
	slot->is_granted = true;
}

/* Once something has decided the GPUs, names refer to those. */
static struct sg_scope scope_for(const struct sg_slot *slot, const struct sg_site *site)
{
	return slot->is_granted ? (struct sg_scope){.gpus = &slot->gpus, .is_job = true}
	                        : node_scope(site);
}

/* Drops the GPUs that the slot lacks. The others keep their own caps and compute units. */
static void keep_within(const struct sg_slot *slot, struct sg_gpus *gpus)
{
	int kept = 0;

	SG_EACH_GPU(gpu, gpus) {
		const struct sg_gpu *had = sg_gpus_find(&slot->gpus, gpu->id);

		if (had)
			gpus->at[kept++] = *had;
	}
	gpus->count = kept;
}

bool sg_slot_from_assignment(struct sg_slot *slot, const struct sg_site *site,
                             const struct sg_assignment *assignment, struct sg_error *error)
{
	/* The map speaks of the node's slots, and a pilot's have the same names. */
	const struct sg_map_slot *section =
		slot->is_granted ? NULL : section_for(site, assignment->slot);
	bool numbers_node = assignment->scheduler->numbers_node;
	struct sg_scope scope = numbers_node ? node_scope(site) : scope_for(slot, site);
	struct sg_grant grant = {.shares = 1};

	SG_COPY(slot->name, assignment->slot);
	if (assignment->gpus) {
		if (!assignment->scheduler->resolve(assignment, &scope, &grant, error))
			return SG_FAIL_IN(error, "%s=%.100s: ", assignment->variable,
			                  assignment->gpus);
		if (numbers_node && slot->is_granted)
			keep_within(slot, &grant.gpus);
		take_gpus(slot, grant.gpus);

		/* The scheduler's shares are equal only where the map gives no weight. */
		bool has_weight = section && section->limits.weight;

		grant.share.weight = has_weight ? 0 : grant.share.weight;
		take_shares(slot, &grant.share, grant.shares);
		if (assignment->shares_per_card > 1)
			slot->turn_ppm = sg_part_ppm(grant.shares, assignment->shares_per_card);
	} else if (section && section->gpus) {
		if (!sg_site_slot_gpus(site, section, &grant.gpus, error))
			return false;
		take_gpus(slot, grant.gpus);
	}

	/* A slot's own section is for all that it holds; only a parent's is for one share. */
	if (section)
		take_limits(slot, &site->map, section,
		            strcmp(section->name, assignment->slot) == 0 ? 1 : grant.shares);
	return true;
}

static bool no_such_slot(const struct sg_map *map, const char *name, struct sg_error *error)
{
	struct sg_nearest nearest = {.typed = name};

	for (const struct sg_map_slot *slot = map->slots; slot; slot = slot->hh.next)
		sg_nearest_offer(&nearest, slot->name);
	if (nearest.best)
		return SG_FAIL(error, "%s has no slot '%.80s'; did you mean '%s'?", map->path, name,
		               nearest.best);
	if (map->slots)
		return SG_FAIL(error, "%s has no slot '%.80s'; `slotgpu map --check %s` lists them",
		               map->path, name, map->path);
	return SG_FAIL(error,
	               "cannot find slot '%.80s': %s %s; write a map with `slotgpu map -o %s`",
	               name, map->path, map->exists ? "has no slots" : "does not exist", map->path);
}

bool sg_slot_from_name(struct sg_slot *slot, const struct sg_site *site, const char *name,
                       struct sg_error *error)
{
	const struct sg_map_slot *section = section_for(site, name);
	struct sg_gpus gpus = {0};

	if (!section)
		return no_such_slot(&site->map, name, error);
	if (!sg_site_slot_gpus(site, section, &gpus, error))
		return false;
	SG_EACH_GPU(gpu, &gpus) {
		const struct sg_gpu *had = sg_gpus_find(&slot->gpus, gpu->id);

		if (had) {
			*gpu = *had; /* with its own cap and compute units */
		} else if (slot->is_granted) {
			sg_error_set(
				error,
				"slot %s has the GPU %s, which this job was not given; a job can "
				"narrow its GPUs but not widen them",
				section->name, gpu->id);
			sg_gpus_free(&gpus);
			return false;
		}
	}
	SG_COPY(slot->name, name);
	take_gpus(slot, gpus);
	take_limits(slot, &site->map, section, 1);
	return true;
}

bool sg_slot_from_list(struct sg_slot *slot, const struct sg_site *site, const char *list,
                       struct sg_error *error)
{
	struct sg_scope scope = scope_for(slot, site);
	struct sg_gpus gpus = {0};

	if (!sg_names_resolve(&scope, list, 0, &gpus, NULL, error))
		return false;
	take_gpus(slot, gpus);
	return true;
}

struct sg_limits sg_slot_limits_on(const struct sg_slot *slot, const struct sg_gpu *gpu)
{
	struct sg_limits limits = slot->limits;

	sg_limits_narrow(&limits, &gpu->part);
	return limits;
}

uint32_t sg_slot_share_ppm(const struct sg_slot *slot, const struct sg_gpu *gpu)
{
	struct sg_limits limits = sg_slot_limits_on(slot, gpu);
	uint64_t cap = sg_limits_cap_bytes(&limits, gpu->memory_bytes);

	if (cap && gpu->memory_bytes)
		return sg_part_ppm(cap, gpu->memory_bytes);
	if (limits.memory_ppm)
		return limits.memory_ppm;
	if (limits.time_ppm)
		return limits.time_ppm;
	return slot->turn_ppm ? slot->turn_ppm : SG_WHOLE;
}

const struct sg_gpus *sg_slot_gpus_of(const struct sg_slot *slot, enum sg_vendor vendor)
{
	static const struct sg_gpus none;

	return sg_gpus_have_vendor(&slot->gpus, vendor) ? &slot->gpus : &none;
}
