/*
 * Remembers what plain device memory was charged. CUDA and ROCr take it from the card in chunks of
 * 2 MiB, and pack small blocks into them, so a chunk is charged from its first block to its last.
 *
 * It is a page table with no lock, because a hash table alone costs more than all else that we add
 * to an allocation.
 */
#pragma once

#include "job/memory/quota.h"

#define SG_CHUNK_BYTES (2 * SG_MIB)

/* Numbers an owner, such as a context, whose end frees its memory. 0 if no number is left. */
unsigned sg_chunks_owner(struct sg_card *card, uintptr_t key);

/* Gives back all of the memory of the owners with that key, whose numbers are then void. */
void sg_chunks_drop(uintptr_t key);

/* Ends a reservation of whole chunks. */
void sg_chunks_add(uint64_t address, const struct sg_charge *charge, unsigned owner);

/*
 * A free has two steps, since another thread may get the address as soon as the vendor has it back.
 * The first gives 0 for an unknown address. The second is one of the other two.
 */
uint64_t sg_chunks_take(uint64_t address);
void sg_chunks_refund(uint64_t taken);
void sg_chunks_put_back(uint64_t address, uint64_t taken);

#define SG_CHUNK_FREED(address, call)                        \
	({                                                   \
		uint64_t taken_ = sg_chunks_take(address);   \
		int code_ = (call);                          \
                                                             \
		if (!code_)                                  \
			sg_chunks_refund(taken_);            \
		else if (taken_)                             \
			sg_chunks_put_back(address, taken_); \
		code_;                                       \
	})
