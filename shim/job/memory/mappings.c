#include "job/memory/mappings.h"

#include <stdlib.h>

#include "core/base/hash.h"
#include "hook/thread.h"

struct memory {
	struct sg_card *card;
	uint64_t bytes, references;
};

/* A handle, or a mapping. A mapping of unknown memory is kept too, to find the one after it. */
struct reference {
	uint64_t key;
	uint64_t amount; /* the times that a handle was given out, or the bytes of a mapping */
	struct memory *memory;
	UT_hash_handle hh;
};

static struct reference *handles, *mappings;

static void forget_in_child(void)
{
	handles = mappings = NULL;
}

struct sg_mutex sg_mappings_lock = SG_MUTEX(forget_in_child);

static struct reference *find(struct reference *table, uint64_t key)
{
	struct reference *reference;

	HASH_FIND(hh, table, &key, sizeof key, reference);
	return reference;
}

static bool refer(struct reference **table, uint64_t key, uint64_t amount, struct memory *memory)
{
	struct reference *reference = malloc(sizeof *reference);

	if (!reference)
		return false;
	*reference = (struct reference){.key = key, .amount = amount, .memory = memory};
	HASH_ADD(hh, *table, key, sizeof key, reference);
	if (!SG_HASH_ADDED(reference)) {
		free(reference);
		return false;
	}
	if (memory)
		memory->references++;
	return true;
}

static void forget(struct reference **table, struct reference *reference)
{
	struct memory *memory = reference->memory;

	HASH_DEL(*table, reference);
	free(reference);
	if (memory && !--memory->references) {
		sg_quota_refund(memory->card, memory->bytes);
		free(memory);
	}
}

int sg_mappings_created(int code, const uint64_t *handle, const struct sg_charge *charge)
{
	if (code)
		return code;

	SG_LOCKED(&sg_mappings_lock);
	struct memory *memory = charge->card ? malloc(sizeof *memory) : NULL;

	if (memory)
		*memory = (struct memory){charge->card, charge->bytes, 0};
	if (memory && refer(&handles, *handle, 1, memory)) {
		sg_quota_commit(charge);
		return 0;
	}
	free(memory);
	sg_quota_cancel(charge);
	return 0;
}

void sg_mappings_retained(uint64_t handle, uint64_t address)
{
	struct reference *known = find(handles, handle), *mapping = mappings;

	if (known) {
		known->amount++;
		return;
	}
	while (mapping && address - mapping->key >= mapping->amount)
		mapping = mapping->hh.next;
	if (mapping && mapping->memory)
		refer(&handles, handle, 1, mapping->memory);
}

void sg_mappings_released(uint64_t handle)
{
	struct reference *known = find(handles, handle);

	if (known && !--known->amount)
		forget(&handles, known);
}

void sg_mappings_mapped(uint64_t address, uint64_t bytes, uint64_t handle)
{
	const struct reference *known = find(handles, handle);

	refer(&mappings, address, bytes, known ? known->memory : NULL);
}

void sg_mappings_unmapped(uint64_t address, uint64_t bytes)
{
	struct reference *mapping, *next;
	uint64_t end = address + bytes;

	while (address < end && (mapping = find(mappings, address))) {
		address += mapping->amount;
		forget(&mappings, mapping);
	}
	if (address >= end)
		return;

	/* The range has a hole. */
	HASH_ITER(hh, mappings, mapping, next)
		if (mapping->key >= address && mapping->key < end)
			forget(&mappings, mapping);
}
