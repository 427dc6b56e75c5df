#include "records/runs.h"

#include <stdlib.h>

#include "core/base/system.h"
#include "util/cli.h"

uint64_t sg_run_key(uint64_t uid, uint64_t run)
{
	static uint64_t seed;

	if (!seed)
		seed = sg_random();
	return sg_mix(sg_mix(seed + uid) + run) ?: 1;
}

static uint64_t *place_of(const struct sg_runs *runs, uint64_t key)
{
	size_t mask = runs->capacity - 1, at = key & mask;

	while (runs->keys[at] && runs->keys[at] != key)
		at = (at + 1) & mask;
	return &runs->keys[at];
}

static void grow(struct sg_runs *runs)
{
	struct sg_runs larger = {NULL, runs->count, runs->capacity ? 2 * runs->capacity : 256};

	larger.keys = sg_or_die(calloc(larger.capacity, sizeof *larger.keys));
	for (size_t i = 0; i < runs->capacity; i++)
		if (runs->keys[i])
			*place_of(&larger, runs->keys[i]) = runs->keys[i];
	free(runs->keys);
	*runs = larger;
}

bool sg_runs_add(struct sg_runs *runs, uint64_t key)
{
	if (2 * runs->count >= runs->capacity)
		grow(runs);

	uint64_t *place = place_of(runs, key);

	if (*place)
		return false;
	*place = key;
	runs->count++;
	return true;
}

bool sg_runs_have(const struct sg_runs *runs, uint64_t key)
{
	return runs->count && *place_of(runs, key);
}

void sg_runs_free(struct sg_runs *runs)
{
	free(runs->keys);
	*runs = (struct sg_runs){0};
}
