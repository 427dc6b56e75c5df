/* Divides an AMD card's compute units among the map's slots on it. */
#include <stdlib.h>

#include "core/base/system.h"
#include "core/setup/slot.h"

struct weights {
	uint64_t before, own, all, lightest;
};

/* Adds one of the map's slots to the weights on each of `gpus` that it has. */
static void weigh(const struct sg_site *site, const struct sg_map_slot *section, bool is_own,
                  const struct sg_gpus *gpus, struct weights *all_weights)
{
	uint64_t weight = section->limits.weight ?: 1;
	struct sg_gpus named = {0};
	struct sg_error unused;

	sg_site_slot_gpus(site, section, &named, &unused);
	SG_EACH_GPU(gpu, &named) {
		const struct sg_gpu *found = sg_gpus_find(gpus, gpu->id);

		if (!found)
			continue;

		struct weights *weights = &all_weights[found - gpus->at];

		if (is_own) {
			weights->before = weights->all;
			weights->own = weight;
		}
		weights->lightest = weights->all ? sg_min(weights->lightest, weight) : weight;
		weights->all += weight;
	}
	sg_gpus_free(&named);
}

static void assign(struct sg_gpu *gpu, const struct weights *weights)
{
	uint64_t steps = (uint64_t)(gpu->compute_units / gpu->unit_step);

	if (!weights->own || weights->own == weights->all ||
	    steps * weights->lightest < weights->all)
		return;
	gpu->first_unit = (int)(steps * weights->before / weights->all) * gpu->unit_step;
	gpu->unit_count =
		(int)(steps * (weights->before + weights->own) / weights->all) * gpu->unit_step -
		gpu->first_unit;
}

void sg_cu_mask_assign(struct sg_slot *slot, const struct sg_site *site)
{
	const struct sg_map_slot *own = sg_map_find(&site->map, slot->name);

	if (!own || !sg_gpus_have_vendor(&slot->gpus, SG_AMD))
		return;

	struct weights *weights = calloc((size_t)slot->gpus.count, sizeof *weights);

	if (!weights)
		return;
	for (const struct sg_map_slot *section = site->map.slots; section;
	     section = section->hh.next)
		weigh(site, section, section == own, &slot->gpus, weights);
	SG_EACH_GPU(gpu, &slot->gpus)
		if (gpu->unit_step && !gpu->unit_count)
			assign(gpu, &weights[gpu - slot->gpus.at]);
	free(weights);
}
