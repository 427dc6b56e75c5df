#include "job/card.h"

#include <stdlib.h>
#include <string.h>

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
