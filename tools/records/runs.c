#include "records/runs.h"

#include <stdlib.h>

#include "core/base/hash.h"
#include "core/base/system.h"
#include "util/cli.h"

struct sg_runs_member {
	uint64_t key;
	UT_hash_handle hh;
};

uint64_t sg_run_key(uint64_t uid, uint64_t run)
{
	static uint64_t seed;

	if (!seed)
		seed = sg_random();
	return sg_mix(sg_mix(seed + uid) + run) ?: 1;
}

bool sg_runs_add(struct sg_runs *runs, uint64_t key)
{
	if (sg_runs_have(runs, key))
		return false;

	struct sg_runs_member *member = sg_or_die(malloc(sizeof *member));

	member->key = key;
	HASH_ADD(hh, runs->members, key, sizeof key, member);
	sg_or_die(member->hh.tbl);
	return true;
}

bool sg_runs_have(const struct sg_runs *runs, uint64_t key)
{
	const struct sg_runs_member *member;

	HASH_FIND(hh, runs->members, &key, sizeof key, member);
	return member;
}

void sg_runs_free(struct sg_runs *runs)
{
	SG_HASH_FREE(runs->members);
}
