/* Gives an API the card of one of its devices. Both functions return NULL if memory ran out. */
#pragma once

#include "core/base/text.h"
#include "job/job.h"
#include "job/time/card_time.h"

/* `gpu` need not be in the slot. */
static inline struct sg_card *sg_card_of(const struct sg_gpu *gpu)
{
	return sg_card_find_or_add(gpu, sizeof(struct sg_card_time));
}

/* The card that a runtime describes by this address and UUID, either of which may be "". */
static inline struct sg_card *sg_card_at(enum sg_vendor vendor, const char *pci, const char *uuid)
{
	const struct sg_gpu *in_slot = sg_gpus_identify(&sg_job()->slot.gpus, pci, uuid);
	struct sg_gpu other = sg_gpu_make(vendor, pci);

	SG_COPY(other.uuid, uuid);
	return sg_card_of(in_slot ? in_slot : &other);
}
