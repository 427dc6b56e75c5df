/* Choosing from a fixed set of words, and suggesting the nearest one after a typing mistake. */
#pragma once

#include "core/base/error.h"

/* Start with {.typed = word}, offer each candidate, then read `best`: NULL if none is close. */
struct sg_nearest {
	const char *typed, *best;
	unsigned distance;
};

void sg_nearest_offer(struct sg_nearest *nearest, const char *candidate);

/*
 * Finds `typed` in the NULL-terminated `words`, in any letter case, and returns its position.
 * Else returns -1; the error names `what`, a word that is close, and all the valid ones.
 */
int sg_choose(const char *what, const char *typed, const char *const *words,
              struct sg_error *error);
