/* The GPUs that this process uses. Each has one card, whichever APIs reach it. */
#pragma once

#include <stdatomic.h>

#include "core/setup/marker.h"
#include "core/state/yield.h"

/* What lending its memory needs. */
struct sg_card_room {
	atomic_bool has_holders; /* memory/room.h */
	_Atomic uint64_t looked_ns;
	uint64_t refused_since_ns, refused_ns; /* memory/card_lock.h */
	uint64_t parked_bytes;                 /* memory/parking.h */
	bool is_published;                     /* memory/lender.h */
	struct sg_claim claim;
};

struct sg_card {
	struct sg_gpu gpu;
	bool is_in_slot;
	_Atomic uint64_t size_bytes; /* 0 until it is known */
	struct sg_card *next;

	/* Each part belongs to the module beside it. Only `time` is never NULL. */
	struct sg_ledger_gpu *_Atomic entries[SG_MAX_NESTING];  /* recorder.h */
	struct sg_own_pages *_Atomic own_pages[SG_MAX_NESTING]; /* ledger_recover.h */
	struct sg_process_memory *_Atomic memory;               /* memory/process_memory.h */
	struct sg_card_time *time;                              /* time/card_time.h */
	struct sg_card_room room;
};

/* The list only grows, at its head, so it can be walked without a lock. */
struct sg_card *sg_cards(void);

#define SG_EACH_CARD(card) for (struct sg_card * (card) = sg_cards(); (card); (card) = (card)->next)

/* For a message, as "the node's GPU 2 (0000:65:00.0)". It reads the node's list of GPUs. */
struct sg_card_title {
	char text[SG_ID_SIZE + 32];
} sg_card_title(const struct sg_card *card);

/* Finds the GPU's card, or adds one whose `time` is that many zeros. NULL if memory ran out. */
struct sg_card *sg_card_find_or_add(const struct sg_gpu *gpu, size_t time_size);
