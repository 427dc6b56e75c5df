/* Sets of 64-bit keys, such as those of runs or of files. A member takes about 75 bytes. */
#pragma once

#include <obstack.h>
#include <stdbool.h>
#include <stdint.h>

/* Starts as zeros. */
struct sg_key_set {
	struct sg_key_set_member *members;
	struct obstack storage; /* malloc would add a quarter to each member */
};

/*
 * The key of a pair, such as a uid and a run; never 0. It is seeded anew in each process, so that
 * no user can choose a run whose key equals that of another user's.
 */
uint64_t sg_key_of(uint64_t first, uint64_t second);

/* Returns whether the key was new. */
bool sg_key_set_add(struct sg_key_set *set, uint64_t key);
bool sg_key_set_has(const struct sg_key_set *set, uint64_t key);
void sg_key_set_free(struct sg_key_set *set);
