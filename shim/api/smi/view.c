#include "api/smi/view.h"

#include "api/cards.h"
#include "core/gpu/discover.h"
#include "hook/object.h"
#include "hook/walk.h"
#include "job/memory/quota.h"
#include "job/view/variables.h"

/* NULL if it is not in the slot. Partitions may share a UUID, but never an address. */
static const struct sg_gpu *gpu_at(uint64_t address)
{
	char pci[SG_PCI_SIZE];

	sg_pci_format((unsigned)(address >> 32), (unsigned)address, pci);
	return sg_gpus_identify(sg_slot_gpus_of(&sg_job()->slot, SG_AMD), pci, "");
}

/* ---- Order ---- */

void sg_smi_order_make(struct sg_smi_order *order, const uint64_t *addresses, uint32_t count)
{
	const struct sg_gpu *found[SG_MAX_GPUS];

	sg_recorder_open();
	for (uint32_t i = 0; i < count; i++)
		found[i] = gpu_at(addresses[i]);
	order->count = 0;
	SG_EACH_GPU(gpu, &sg_job()->slot.gpus)
		for (uint32_t i = 0; i < count; i++)
			if (found[i] == gpu)
				order->own_index[order->count++] = (uint16_t)i;

	struct sg_smi_order slot = *order;
	struct sg_pick listing;

	sg_view_listing(SG_AMD, (int)slot.count, &listing);
	for (order->count = 0; order->count < (uint32_t)listing.count; order->count++)
		order->own_index[order->count] = slot.own_index[listing.at[order->count]];
}

uint32_t sg_smi_order_find(const struct sg_smi_order *order, uint32_t own_index)
{
	uint32_t index = 0;

	while (index < order->count && order->own_index[index] != own_index)
		index++;
	return index;
}

void sg_smi_order_translate(const struct sg_smi_order *order, uint32_t *indices, uint32_t *count)
{
	uint32_t kept = 0;

	for (uint32_t i = 0; i < *count; i++) {
		indices[kept] = sg_smi_order_find(order, indices[i]);
		kept += indices[kept] < order->count;
	}
	*count = kept;
}

/* ---- Memory ---- */

/* ROCr takes the size from KFD. These libraries may give a partition that of its whole card. */
static void learn_size(struct sg_card *card)
{
	struct sg_gpus node = {0};
	const struct sg_gpu *gpu =
		sg_discover("", &node) ? sg_gpus_find(&node, card->gpu.id) : NULL;

	if (gpu)
		sg_quota_learn_size(card, gpu->memory_bytes);
	sg_gpus_free(&node);
}

/* NULL if the memory is not a slot's card's. The other kind, GTT, is the host's. */
static struct sg_card *card_at(uint64_t address, int kind)
{
	SG_KEEP_ERRNO;
	const struct sg_gpu *gpu = kind == RSMI_MEM_TYPE_VRAM || kind == RSMI_MEM_TYPE_VIS_VRAM
	                                   ? gpu_at(address)
	                                   : NULL;
	struct sg_card *card = gpu ? sg_card_of(gpu) : NULL;

	if (card && !card->memory)
		learn_size(card);
	return card;
}

void sg_smi_report_total(uint64_t address, int kind, uint64_t *bytes)
{
	sg_quota_report(card_at(address, kind), bytes, NULL);
}

void sg_smi_report_used(uint64_t address, int kind, uint64_t *bytes)
{
	struct sg_card *card = card_at(address, kind);
	uint64_t total_bytes = UINT64_MAX, free_bytes = UINT64_MAX;

	/* Asking for the free memory also forgets the job's processes that are gone. */
	if (!sg_quota_report(card, &total_bytes, &free_bytes))
		return;

	uint64_t used_bytes = sg_min(sg_quota_used_bytes(card), total_bytes);

	/* Which part of the job's memory the host can see is not known. */
	*bytes = kind == RSMI_MEM_TYPE_VRAM ? used_bytes : sg_min(used_bytes, *bytes);
}

/* ---- Callers ---- */

static bool is_smi_library(const struct sg_object *object)
{
	return sg_object_is(object, "librocm_smi64") || sg_object_is(object, "libamd_smi") ||
	       sg_object_is(object, "libamd_smi_python");
}

static bool holds(const struct dl_phdr_info *info, const void *address)
{
	for (const ElfW(Phdr) *segment = info->dlpi_phdr;
	     segment < info->dlpi_phdr + info->dlpi_phnum; segment++)
		if (segment->p_type == PT_LOAD &&
		    (uintptr_t)address - info->dlpi_addr - segment->p_vaddr < segment->p_memsz)
			return true;
	return false;
}

enum caller { NOT_FOUND, PROGRAM, LIBRARY };

/* A library's function that ends by jumping to another returns to our wrapper of the first. */
static int judge_caller(struct dl_phdr_info *info, size_t size, void *caller)
{
	struct sg_object object;

	(void)size;
	if (!holds(info, caller))
		return NOT_FOUND;
	if (holds(info, judge_caller))
		return LIBRARY;
	return sg_object_from_info(&object, info) && is_smi_library(&object) ? LIBRARY : PROGRAM;
}

bool sg_smi_is_programs_call(const void *caller)
{
	return sg_job_enforces() && sg_walk(judge_caller, (void *)caller) != LIBRARY;
}
