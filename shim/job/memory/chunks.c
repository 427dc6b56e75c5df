#include "job/memory/chunks.h"

#include <stdlib.h>

#include "hook/thread.h"

#define LEAF_CHUNKS (1 << 13)
#define LEAVES (1 << 14) /* together, 48 bits of address */
#define MOST_OWNERS 1024

/* An entry: the chunks charged, the owner, and how many live blocks begin in the chunk. */
#define ENTRY(chunks, owner) ((uint64_t)(chunks) << 32 | (uint64_t)(owner) << 16 | 1)
#define BYTES(entry) (((entry) >> 32) * SG_CHUNK_BYTES)
#define OWNER(entry) ((uint16_t)((entry) >> 16))
#define BLOCKS(entry) ((uint16_t)(entry))

typedef _Atomic uint64_t leaf[LEAF_CHUNKS];

static void forget_in_child(void);

static struct sg_mutex lock = SG_MUTEX(forget_in_child);
static leaf *_Atomic leaves[LEAVES];
static struct owner {
	struct sg_card *card;
	uintptr_t key;
} owners[MOST_OWNERS];

static void forget_in_child(void)
{
	for (int i = 0; i < LEAVES; i++)
		if (leaves[i])
			leaves[i] = NULL;
}

unsigned sg_chunks_owner(struct sg_card *card, uintptr_t key)
{
	unsigned unused = 0;

	SG_LOCKED(&lock);
	for (unsigned i = MOST_OWNERS - 1; i > 0 && card; i--) {
		if (owners[i].card == card && owners[i].key == key)
			return i;
		if (!owners[i].card)
			unused = i;
	}
	if (unused)
		owners[unused] = (struct owner){card, key};
	return unused;
}

static void drop_from(_Atomic uint64_t *entry, uintptr_t key)
{
	uint64_t seen = *entry;

	if (seen && owners[OWNER(seen)].key == key &&
	    atomic_compare_exchange_strong(entry, &seen, 0))
		sg_quota_refund(owners[OWNER(seen)].card, BYTES(seen));
}

void sg_chunks_drop(uintptr_t key)
{
	SG_LOCKED(&lock);
	for (int i = 0; i < LEAVES; i++)
		for (int j = 0; leaves[i] && j < LEAF_CHUNKS; j++)
			drop_from(&(*leaves[i])[j], key);
	for (int i = 1; i < MOST_OWNERS; i++)
		if (owners[i].key == key)
			owners[i].card = NULL;
}

/* NULL if nothing was ever near that address. */
static inline _Atomic uint64_t *entry_at(uint64_t address)
{
	uint64_t chunk = address / SG_CHUNK_BYTES;
	leaf *found = leaves[chunk / LEAF_CHUNKS % LEAVES];

	return found ? &(*found)[chunk % LEAF_CHUNKS] : NULL;
}

static __attribute__((noinline)) _Atomic uint64_t *make_entry(uint64_t address)
{
	leaf *made = calloc(1, sizeof *made), *none = NULL;

	if (!atomic_compare_exchange_strong(
		    &leaves[address / SG_CHUNK_BYTES / LEAF_CHUNKS % LEAVES], &none, made))
		free(made);
	return entry_at(address);
}

/* Returns whether it is the chunk's first block. */
static inline bool put(_Atomic uint64_t *entry, uint64_t first)
{
	uint64_t seen = *entry;

	while (!atomic_compare_exchange_weak(entry, &seen, seen ? seen + 1 : first))
		;
	return !seen;
}

void sg_chunks_add(uint64_t address, const struct sg_charge *charge, unsigned owner)
{
	_Atomic uint64_t *entry = entry_at(address) ?: make_entry(address);

	if (owner && entry && charge->bytes &&
	    put(entry, ENTRY(charge->bytes / SG_CHUNK_BYTES, owner)))
		sg_quota_commit(charge);
	else
		sg_quota_cancel(charge);
}

uint64_t sg_chunks_take(uint64_t address)
{
	_Atomic uint64_t *entry = entry_at(address);
	uint64_t seen = entry ? *entry : 0;

	while (seen && !atomic_compare_exchange_weak(entry, &seen, BLOCKS(seen) > 1 ? seen - 1 : 0))
		;
	return seen;
}

void sg_chunks_refund(uint64_t taken)
{
	struct sg_card *card = owners[OWNER(taken)].card;

	if (BLOCKS(taken) == 1 && card)
		sg_quota_refund(card, BYTES(taken));
}

void sg_chunks_put_back(uint64_t address, uint64_t taken)
{
	if (!put(entry_at(address), taken - BLOCKS(taken) + 1))
		sg_chunks_refund(taken);
	else if (BLOCKS(taken) >
	         1) /* its neighbours went meanwhile, and took the charge with them */
		sg_quota_commit(&(struct sg_charge){.card = owners[OWNER(taken)].card,
		                                    .bytes = BYTES(taken)});
}
