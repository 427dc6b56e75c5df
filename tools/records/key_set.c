#include "records/key_set.h"

/* Most keys are new, and a filter of 2^23 bits tells that without a walk through the members. */
#define HASH_BLOOM 23

#include "core/base/hash.h"
#include "core/base/system.h"
#include "util/cli.h"

/* With the filter, longer chains cost little, and they need fewer buckets. */
#undef HASH_BKT_CAPACITY_THRESH
#define HASH_BKT_CAPACITY_THRESH 20U

#define obstack_chunk_alloc malloc
#define obstack_chunk_free free

struct sg_key_set_member {
	uint64_t key;
	UT_hash_handle hh;
};

uint64_t sg_key_of(uint64_t first, uint64_t second)
{
	static uint64_t seed;

	if (!seed)
		seed = sg_random();
	return sg_mix(sg_mix(seed + first) + second) ?: 1;
}

bool sg_key_set_add(struct sg_key_set *set, uint64_t key)
{
	if (sg_key_set_has(set, key))
		return false;
	if (!set->members)
		obstack_init(&set->storage);

	struct sg_key_set_member *member = obstack_alloc(&set->storage, sizeof *member);

	member->key = key;
	HASH_ADD(hh, set->members, key, sizeof key, member);
	sg_or_die(member->hh.tbl);
	return true;
}

bool sg_key_set_has(const struct sg_key_set *set, uint64_t key)
{
	const struct sg_key_set_member *member;

	HASH_FIND(hh, set->members, &key, sizeof key, member);
	return member;
}

void sg_key_set_free(struct sg_key_set *set)
{
	if (!set->members)
		return;
	HASH_CLEAR(hh, set->members);
	obstack_free(&set->storage, NULL);
}
