#include "core/gpu/export.h"

#include <stdlib.h>
#include <string.h>

#include "core/base/text.h"

#define NO_GPU "-1" /* an empty value shows every GPU in HIP 5 */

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
                         const struct sg_gpus *found)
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
			sg_buffer_add(&list, "%s%d", comma, rank_among(found, gpu));
	}
	if (!list.length)
		sg_buffer_add(&list, NO_GPU);
	return sg_buffer_take(&list);
}

char *sg_export_private(const struct sg_gpus *slot, const struct sg_pick *pick)
{
	return name_picked(slot, pick, slot);
}

/* Whether 0..n-1 would name the slot even in a child that has lost the preload. */
static bool numbers_are_safe(const struct sg_gpus *slot, const struct sg_gpus *node)
{
	const struct sg_gpu *last = &slot->at[slot->count - 1];

	SG_EACH_GPU(gpu, slot)
		if (gpu->runtime_index == SG_UNKNOWN ||
		    (gpu < last &&
		     (gpu->runtime_index >= gpu[1].runtime_index || !sg_gpu_can_open(gpu))))
			return false;
	if (rank_among(node, last) != slot->count - 1)
		return false;

	/* Another vendor's runtime may read the same variable, and another model may come first. */
	SG_EACH_GPU(gpu, node) {
		bool is_alike = gpu->vendor == slot->at[0].vendor && !sg_gpu_is_mig(gpu) &&
		                (!sg_vendor(gpu->vendor)->puts_fastest_first ||
		                 strcmp(gpu->model, slot->at[0].model) == 0);

		if (!is_alike && gpu->vendor != SG_OPENCL && sg_gpu_can_open(gpu))
			return false;
	}
	return true;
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
	    !(value[SG_CUDA_VISIBLE] = strdup(NO_GPU)))
		return false;
	if (!has_cards)
		return true;
	if (style == SG_EXPORT_AUTO)
		style = numbers_are_safe(slot, node) ? SG_EXPORT_INDICES : SG_EXPORT_UUIDS;

	/* Without UUIDs the list holds ranks, which are unknown if the runtime sorts by speed. */
	sg_pick_all(&all, slot->count);
	if (style == SG_EXPORT_UUIDS && (all_have_uuids(slot) || !vendor->puts_fastest_first) &&
	    !(value[vendor->driver_variable] = name_picked(slot, &all, node)))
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
