#include "job/memory/blocks.h"

#include <stdlib.h>

#include "core/base/hash.h"

struct sg_block {
	uint64_t key;
	struct sg_freeing charged;
	UT_hash_handle hh;
};

static struct sg_block *find(const struct sg_blocks *blocks, uint64_t key)
{
	struct sg_block *block;

	HASH_FIND(hh, blocks->table, &key, sizeof key, block);
	return block;
}

static bool insert(struct sg_blocks *blocks, uint64_t key, const struct sg_freeing *charged)
{
	struct sg_block *block = find(blocks, key) ? NULL : malloc(sizeof *block);

	if (!block)
		return false;
	*block = (struct sg_block){.key = key, .charged = *charged};
	HASH_ADD(hh, blocks->table, key, sizeof key, block);
	if (SG_HASH_ADDED(block))
		return true;
	free(block);
	return false;
}

bool sg_blocks_add(struct sg_blocks *blocks, uint64_t key, const struct sg_charge *charge,
                   uintptr_t owner)
{
	SG_LOCKED(&blocks->lock);
	bool is_new = charge->card &&
	              insert(blocks, key, &(struct sg_freeing){charge->card, charge->bytes, owner});

	if (is_new)
		sg_quota_commit(charge);
	else
		sg_quota_cancel(charge);
	return is_new;
}

bool sg_blocks_have(struct sg_blocks *blocks, uint64_t key)
{
	SG_LOCKED(&blocks->lock);

	return find(blocks, key);
}

void sg_blocks_take(struct sg_blocks *blocks, uint64_t key, struct sg_freeing *freeing)
{
	SG_LOCKED(&blocks->lock);
	struct sg_block *block = find(blocks, key);

	*freeing = block ? block->charged : (struct sg_freeing){0};
	if (block)
		HASH_DEL(blocks->table, block);
	free(block);
}

void sg_blocks_put_back(struct sg_blocks *blocks, uint64_t key, const struct sg_freeing *freeing)
{
	SG_LOCKED(&blocks->lock);
	if (!insert(blocks, key, freeing))
		sg_quota_refund(freeing->card, freeing->bytes);
}

void sg_blocks_drop(struct sg_blocks *blocks, uintptr_t owner)
{
	struct sg_block *block, *next;

	SG_LOCKED(&blocks->lock);
	HASH_ITER(hh, blocks->table, block, next) {
		if (block->charged.owner == owner) {
			sg_quota_refund(block->charged.card, block->charged.bytes);
			/* The analyzer cannot see that a table's head has no `prev`. */
			/* NOLINTNEXTLINE(clang-analyzer-unix.Malloc) */
			HASH_DEL(blocks->table, block);
			free(block);
		}
	}
}
