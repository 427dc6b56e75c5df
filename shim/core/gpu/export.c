#include "core/gpu/export.h"

#include <stdlib.h>
#include <string.h>

#include "core/base/text.h"

/* The index that the runtime gives `gpu` when it finds only `gpus`. */
static int rank_among(const struct sg_gpus *gpus, const struct sg_gpu *gpu)
{
	int rank = 0;

	SG_EACH_GPU(other, gpus)
		rank += other->vendor == gpu->vendor && other->runtime_index != SG_UNKNOWN &&
		        other->runtime_index < gpu->runtime_index && sg_gpu_can_open(other);
	return rank;
}

static bool all_have_uuids(const struct sg_gpus *gpus)
{
	SG_EACH_GPU(gpu, gpus)
		if (!sg_gpu_has_own_uuid(gpu))
			return false;
	return true;
}

/* By UUID where that is possible, as it holds whatever else the runtime finds. */
static char *name_picked(const struct sg_gpus *slot, const struct sg_pick *pick,
                         const struct sg_gpus *found, const struct sg_gpus *also_found)
{
	bool by_uuid = all_have_uuids(slot);
	struct sg_buffer list = {0};

	for (int i = 0; i < pick->count; i++) {
		const struct sg_gpu *gpu = &slot->at[pick->at[i]];
		const char *comma = list.length ? "," : "";

		/* A GPU that the runtime lacks would end the list, and hide the ones after it. */
		if (!sg_gpu_can_open(gpu))
			continue;
		if (by_uuid)
			sg_buffer_add(&list, "%s%s", comma, gpu->uuid);
		else
			sg_buffer_add(&list, "%s%d", comma,
			              rank_among(found, gpu) + rank_among(also_found, gpu));
	}
	if (!list.length)
		sg_buffer_add(&list, SG_NO_GPU);
	return sg_buffer_take(&list);
}

char *sg_export_private(const struct sg_gpus *slot, const struct sg_gpus *siblings,
                        const struct sg_pick *pick)
{
	return name_picked(slot, pick, slot, siblings);
}

bool sg_export_bare_numbers(const struct sg_gpus *slot, const struct sg_gpus *node, char **numbers)
{
	struct sg_buffer list = {0};

	*numbers = NULL;
	if (all_have_uuids(slot))
		return true;
	SG_EACH_GPU(gpu, slot)
		sg_buffer_add(&list, "%s%d", list.length ? "," : "",
		              sg_gpu_can_open(gpu) ? rank_among(node, gpu) : SG_UNKNOWN);
	return (*numbers = sg_buffer_take(&list));
}

static char *count_up(int count)
{
	struct sg_buffer list = {0};

	for (int i = 0; i < count; i++)
		sg_buffer_add(&list, "%s%d", i ? "," : "", i);
	return sg_buffer_take(&list);
}

bool sg_export_variables(const struct sg_gpus *slot, const struct sg_gpus *node,
                         enum sg_export style, struct sg_variables *exported)
{
	const struct sg_vendor_row *vendor =
		sg_vendor(slot->count ? slot->at[0].vendor : SG_OPENCL);
	bool has_cards = vendor != sg_vendor(SG_OPENCL);
	const char **value = exported->value;
	struct sg_pick all;

	*exported = (struct sg_variables){0};

	/* This variable hides the GPUs of CUDA and of HIP alike. */
	if ((!has_cards || vendor->index_variable != SG_CUDA_VISIBLE) &&
	    !(value[SG_CUDA_VISIBLE] = strdup(SG_NO_GPU)))
		return false;
	if (!has_cards)
		return true;

	/* NVML counts cards, so only their UUIDs tell a framework that these are instances. */
	if (style == SG_EXPORT_AUTO && sg_gpu_is_mig(&slot->at[0]))
		style = SG_EXPORT_UUIDS;

	/* Without UUIDs the list holds ranks, which are unknown if the runtime sorts by speed. */
	sg_pick_all(&all, slot->count);
	if (style == SG_EXPORT_UUIDS && (all_have_uuids(slot) || !vendor->puts_fastest_first) &&
	    !(value[vendor->driver_variable] = name_picked(slot, &all, node, &(struct sg_gpus){0})))
		return false;
	if (!value[vendor->index_variable])
		value[vendor->index_variable] = count_up(slot->count);
	return value[vendor->index_variable] != NULL;
}

void sg_export_free(struct sg_variables *exported)
{
	for (int i = 0; i < SG_VARIABLE_COUNT; i++)
		free((char *)exported->value[i]);
	*exported = (struct sg_variables){0};
}
