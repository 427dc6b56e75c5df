/* Remembers what each live object was charged, by its handle, so that its free refunds that. */
#pragma once

#include "hook/thread.h"
#include "job/memory/quota.h"

/* Define one with SG_BLOCKS. A forked child finds it empty. */
struct sg_blocks {
	struct sg_mutex lock;
	struct sg_block *table;
};

#define SG_BLOCKS(name)                 \
	static struct sg_blocks name;   \
	static void forget_##name(void) \
	{                               \
		(name).table = NULL;    \
	}                               \
	static struct sg_blocks name = {.lock = SG_MUTEX(forget_##name)}

/* Commits the reservation under `key`, which is not 0. False if that key is there already. */
bool sg_blocks_add(struct sg_blocks *blocks, uint64_t key, const struct sg_charge *charge,
                   uintptr_t owner);

bool sg_blocks_have(struct sg_blocks *blocks, uint64_t key);

/* A block that is being freed. With no card, the key was unknown. */
struct sg_freeing {
	struct sg_card *card;
	uint64_t bytes;
	uintptr_t owner;
};

/* Before the vendor's free, after which another thread may be given the same key. */
void sg_blocks_take(struct sg_blocks *blocks, uint64_t key, struct sg_freeing *freeing);

/* If that free failed. */
void sg_blocks_put_back(struct sg_blocks *blocks, uint64_t key, const struct sg_freeing *freeing);

/* Makes a call that frees the block, known or not, and gives its code. */
#define SG_FREED(blocks, key, call)                                     \
	({                                                              \
		struct sg_freeing freeing_;                             \
                                                                        \
		sg_blocks_take(blocks, key, &freeing_);                 \
                                                                        \
		int code_ = (call);                                     \
                                                                        \
		if (freeing_.card && code_)                             \
			sg_blocks_put_back(blocks, key, &freeing_);     \
		else if (freeing_.card)                                 \
			sg_quota_refund(freeing_.card, freeing_.bytes); \
		code_;                                                  \
	})

/* Gives back all of an owner's blocks. */
void sg_blocks_drop(struct sg_blocks *blocks, uintptr_t owner);
