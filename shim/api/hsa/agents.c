#include "api/hsa/agents.h"

#include "hook/object.h"
#include "hook/walk.h"

static struct sg_card *_Atomic asked[SG_MAX_GPUS];

static int is_hip_at(struct dl_phdr_info *info, size_t size, void *address)
{
	uintptr_t offset = (uintptr_t)address - info->dlpi_addr;
	struct sg_object object;

	(void)size;
	for (int i = 0; i < info->dlpi_phnum; i++)
		if (info->dlpi_phdr[i].p_type == PT_LOAD &&
		    offset - info->dlpi_phdr[i].p_vaddr < info->dlpi_phdr[i].p_memsz)
			return sg_object_from_info(&object, info) &&
			       sg_object_is(&object, "libamdhip64");
	return 0;
}

bool sg_hip_contains(const void *address)
{
	return sg_walk(is_hip_at, (void *)address);
}

void sg_hip_agents_note(struct sg_card *card, const void *caller)
{
	if (!card || !sg_hip_contains(caller))
		return;
	for (int i = 0; i < SG_MAX_GPUS; i++) {
		struct sg_card *found = NULL;

		if (atomic_compare_exchange_strong(&asked[i], &found, card) || found == card)
			return;
	}
}

struct sg_card *sg_hip_agent(int position)
{
	return position < SG_MAX_GPUS ? asked[position] : NULL;
}

void sg_hip_agents_forget(void)
{
	for (int i = 0; i < SG_MAX_GPUS; i++)
		asked[i] = NULL;
}
