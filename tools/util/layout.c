#include "util/layout.h"

#include <stdlib.h>
#include <string.h>

#include "core/base/system.h"
#include "core/base/text.h"
#include "util/cli.h"

/* Of the 16 MiB that a map may have, the rest is for its inventory. */
#define MOST_SLOT_BYTES (15 * SG_MIB)
#define BYTES_BESIDE_GPUS 64 /* in a slot's section */

/* GPUs that may share a slot. */
struct group {
	struct sg_gpus gpus;
	int slots;
};

struct sg_map_slot *sg_layout_add(struct sg_map *map, const char *name, const struct sg_gpus *gpus,
                                  struct sg_error *error)
{
	struct sg_map_slot *slot = sg_map_add(map, name, error);

	if (slot)
		slot->gpus = sg_gpus_ids(gpus);
	return slot;
}

bool sg_layout_is_split(const struct sg_gpus *gpus, const struct sg_gpu *card)
{
	SG_EACH_GPU(gpu, gpus)
		if (sg_gpu_is_mig(gpu) && strcmp(gpu->pci, card->id) == 0)
			return true;
	return false;
}

static bool belong_together(const struct sg_layout *layout, const struct sg_gpu *a,
                            const struct sg_gpu *b)
{
	return a->vendor == b->vendor && (!layout->by_numa || a->numa_node == b->numa_node);
}

static int make_groups(const struct sg_layout *layout, const struct sg_gpus *gpus,
                       struct group *groups)
{
	int count = 0;

	SG_EACH_GPU(gpu, gpus) {
		int i = layout->slots || layout->by_numa ? 0 : count;

		if (sg_layout_is_split(gpus, gpu))
			continue;
		while (i < count && !belong_together(layout, &groups[i].gpus.at[0], gpu))
			i++;
		if (i == count)
			groups[count++].slots = 1;
		sg_gpus_append(&groups[i].gpus, gpu);
	}
	return count;
}

/* Each further slot goes to the group whose slots are the largest. */
static bool share_out_slots(const struct sg_layout *layout, struct group *groups, int count,
                            struct sg_error *error)
{
	int gpu_count = 0;

	for (int i = 0; i < count; i++)
		gpu_count += groups[i].gpus.count;
	if (layout->slots > gpu_count)
		return SG_FAIL(
			error,
			"cannot make %d slots from %d GPU%s; to share cards, use --divide or "
			"--repeat",
			layout->slots, gpu_count, gpu_count == 1 ? "" : "s");
	if (layout->slots && layout->slots < count)
		return SG_FAIL(error,
		               "a slot has one vendor%s, so these GPUs need at least %d slots",
		               layout->by_numa ? " and one NUMA node" : "", count);
	for (int made = count; made < layout->slots; made++) {
		struct group *fullest = groups;

		for (struct group *group = groups; group < groups + count; group++)
			if (group->gpus.count * fullest->slots > fullest->gpus.count * group->slots)
				fullest = group;
		fullest->slots++;
	}
	return true;
}

bool sg_layout_add_share(struct sg_map *map, const struct sg_gpus *gpus, int shares,
                         bool divides_memory, struct sg_error *error)
{
	unsigned number = HASH_COUNT(map->slots) + 1;
	char name[SG_SLOT_NAME_SIZE];

	if (number > SG_MOST_SLOTS)
		return SG_FAIL(error, "that would make more than %d slots", SG_MOST_SLOTS);
	if (gpus->count > SG_MAX_GPUS)
		return SG_FAIL(error, "a slot has at most %d GPUs, not %d; make more slots",
		               SG_MAX_GPUS, gpus->count);
	SG_FORMAT(name, "slot%u", number);

	struct sg_map_slot *slot = sg_layout_add(map, name, gpus, error);

	/* Numbered slots are all of about one size. */
	if (slot && number * (strlen(slot->gpus) + BYTES_BESIDE_GPUS) > MOST_SLOT_BYTES)
		return SG_FAIL(
			error,
			"that would make a map too large to read, of 16 MiB or more; make fewer or smaller slots");
	if (slot && shares > 1) {
		slot->limits.weight = 1;
		slot->limits.memory_ppm = divides_memory ? SG_WHOLE / (uint32_t)shares : 0;
	}
	return slot != NULL;
}

/* Neighbours stay together, and the first slots get what is left over. */
static bool add_group(const struct sg_layout *layout, const struct group *group, struct sg_map *map,
                      struct sg_error *error)
{
	struct sg_gpus part = {group->gpus.at, 0};

	for (int i = 0; i < group->slots; i++) {
		part.at += part.count;
		part.count =
			group->gpus.count / group->slots + (i < group->gpus.count % group->slots);
		for (int copy = 0; copy < layout->copies || copy == 0; copy++)
			if (!sg_layout_add_share(map, &part, layout->copies, layout->divides_memory,
			                         error))
				return false;
	}
	return true;
}

bool sg_layout_deal(const struct sg_layout *layout, const struct sg_gpus *gpus, struct sg_map *map,
                    struct sg_error *error)
{
	if (!gpus->count)
		return SG_FAIL(error, "there is no GPU to make slots from; see `slotgpu list`");

	SG_AUTO_FREE struct group *groups = sg_or_die(calloc((size_t)gpus->count, sizeof *groups));
	int count = make_groups(layout, gpus, groups);
	bool ok = share_out_slots(layout, groups, count, error);

	for (int i = 0; i < count; i++) {
		ok = ok && add_group(layout, &groups[i], map, error);
		sg_gpus_free(&groups[i].gpus);
	}
	return ok;
}
