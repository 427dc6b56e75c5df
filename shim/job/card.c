#include "job/card.h"

#include <stdlib.h>
#include <string.h>

#include "core/base/system.h"
#include "core/base/text.h"
#include "core/gpu/discover.h"
#include "hook/thread.h"
#include "job/job.h"

static struct sg_mutex lock = SG_MUTEX(NULL);
static struct sg_card *_Atomic cards;

struct sg_card *sg_cards(void)
{
	return cards;
}

struct sg_card *sg_card_find_or_add(const struct sg_gpu *gpu, size_t time_size)
{
	SG_LOCKED(&lock);
	struct sg_card *card = cards;

	while (card && strcmp(card->gpu.id, gpu->id) != 0)
		card = card->next;
	if (card || !(card = calloc(1, sizeof *card + time_size)))
		return card;
	card->gpu = *gpu;
	card->size_bytes = gpu->memory_bytes;
	card->is_in_slot = sg_gpus_find(&sg_job()->slot.gpus, gpu->id) != NULL;
	card->time = (void *)(card + 1);
	card->next = cards;
	cards = card;
	return card;
}

struct sg_card_title sg_card_title(const struct sg_card *card)
{
	SG_KEEP_ERRNO;
	struct sg_gpus node = {0};
	const struct sg_gpu *gpu =
		sg_discover("", &node) ? sg_gpus_find(&node, card->gpu.id) : NULL;
	struct sg_card_title title;

	if (gpu)
		SG_FORMAT(title.text, "the node's GPU %d (%s)", gpu->number, gpu->id);
	else
		SG_FORMAT(title.text, "the GPU %s", card->gpu.id);
	sg_gpus_free(&node);
	return title;
}
