/* Finds the history files in a directory, which logrotate may be renaming meanwhile. */
#pragma once

#include <stddef.h>
#include <stdint.h>

struct sg_listing {
	struct sg_listed {
		char *path;
		int failure; /* an errno, for what may hold records and cannot be looked at */
	} * at;
	size_t count;
	uint64_t signature; /* two listings that have the same files by the same names share it */
};

/* Every *.jsonl* below the directory, the oldest of each directory first. */
struct sg_listing sg_listing_of_tree(const char *directory);

/* What logrotate has made of the history, oldest first, and then the history if it exists. */
struct sg_listing sg_listing_of_rotated(const char *history);

void sg_listing_free(struct sg_listing *listing);
