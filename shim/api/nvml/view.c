#include "api/nvml/view.h"

#include <stdlib.h>
#include <string.h>

#include "hook/thread.h"
#include "job/job.h"
#include "job/recorder.h"

static struct sg_mutex lock = SG_MUTEX(sg_nvml_view_forget);
static const struct sg_nvml_view *_Atomic current;

/* The device's position in the slot, or SG_UNKNOWN. */
static int position_of(nvmlDevice_t device, bool is_card)
{
	const struct sg_gpus *slot = sg_slot_gpus_of(&sg_job()->slot, SG_NVIDIA);
	char pci[SG_PCI_SIZE] = "", uuid[96] = "";
	struct sg_nvml_pci info = {0};

	if (is_card && real_nvmlDeviceGetPciInfo_v3 &&
	    real_nvmlDeviceGetPciInfo_v3(device, &info) == NVML_SUCCESS)
		sg_pci_parse(info.text, pci);
	real_nvmlDeviceGetUUID(device, uuid, sizeof uuid - 1);

	const struct sg_gpu *gpu = sg_gpus_identify(slot, pci, uuid);

	return gpu && sg_gpu_is_mig(gpu) != is_card ? (int)(gpu - slot->at) : SG_UNKNOWN;
}

static void place_instances(struct sg_nvml_view *view, nvmlDevice_t card)
{
	unsigned most = 0;

	if (real_nvmlDeviceGetMaxMigDeviceCount && real_nvmlDeviceGetMigDeviceHandleByIndex)
		real_nvmlDeviceGetMaxMigDeviceCount(card, &most);
	for (unsigned i = 0; i < most; i++) {
		nvmlDevice_t instance;
		int position =
			real_nvmlDeviceGetMigDeviceHandleByIndex(card, i, &instance) == NVML_SUCCESS
				? position_of(instance, false)
				: SG_UNKNOWN;

		if (position != SG_UNKNOWN)
			view->at[position] =
				(struct sg_nvml_entry){.card = card, .instance = instance};
	}
}

/* Drops the slot's GPUs that NVML did not find, and numbers the cards and their instances. */
static void number_entries(struct sg_nvml_view *view, int positions)
{
	for (int i = 0; i < positions; i++) {
		struct sg_nvml_entry entry = view->at[i];

		if (!entry.card)
			continue;
		entry.gpu = &sg_job()->slot.gpus.at[i];
		entry.card_index = view->card_count;
		for (int j = 0; j < view->count; j++) {
			if (view->at[j].card == entry.card) {
				entry.card_index = view->at[j].card_index;
				entry.instance_index += view->at[j].instance != NULL;
			}
		}
		view->card_count += entry.card_index == view->card_count;
		view->at[view->count++] = entry;
	}
}

static void fill(struct sg_nvml_view *view, unsigned card_count)
{
	const struct sg_gpus *slot = &sg_job()->slot.gpus;
	bool has_instances = false;

	SG_EACH_GPU(gpu, slot)
		has_instances |= sg_gpu_is_mig(gpu);
	for (unsigned i = 0; i < card_count; i++) {
		nvmlDevice_t card;

		if (real_nvmlDeviceGetHandleByIndex_v2(i, &card) != NVML_SUCCESS)
			continue;

		int position = position_of(card, true);

		if (position != SG_UNKNOWN)
			view->at[position].card = card;
		if (has_instances)
			place_instances(view, card);
	}
	number_entries(view, slot->count);
}

/*
 * Other threads read a view without the lock, so none is ever changed or freed. An equal view is
 * reused, or a program that restarts NVML for each query would leak one each time.
 */
static const struct sg_nvml_view *intern(struct sg_nvml_view *view)
{
	static struct sg_nvml_view *kept;

	for (const struct sg_nvml_view *old = kept; old; old = old->older) {
		if (old->count == view->count &&
		    memcmp(old->at, view->at, view->count * sizeof *view->at) == 0) {
			free(view);
			return old;
		}
	}
	view->older = kept;
	kept = view;
	return view;
}

static const struct sg_nvml_view *build(void)
{
	SG_LOCKED(&lock);
	unsigned count;

	if (current || real_nvmlDeviceGetCount_v2(&count) != NVML_SUCCESS)
		return current;

	struct sg_nvml_view *view =
		calloc(1, sizeof *view + sg_job()->slot.gpus.count * sizeof *view->at);
	static const struct sg_nvml_view empty;

	/* NULL would show the program every card. */
	if (!view)
		return &empty;
	fill(view, count);
	current = intern(view);
	return current;
}

const struct sg_nvml_view *sg_nvml_view(void)
{
	sg_recorder_open();

	const struct sg_nvml_view *view = current;

	return view ? view : build();
}

void sg_nvml_view_forget(void)
{
	current = NULL;
}

/* NVML calls its own exports as it shuts down, so the lock is taken only afterwards. */
nvmlReturn_t on_nvmlShutdown(void)
{
	nvmlReturn_t result = real_nvmlShutdown();
	SG_LOCKED(&lock); /* waits for a view that is being built with old handles */

	sg_nvml_view_forget();
	return result;
}
