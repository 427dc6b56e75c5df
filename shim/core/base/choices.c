#include "core/base/choices.h"

#include <string.h>

#include "core/base/system.h"
#include "core/base/text.h"

#define LONGEST_COMPARED 64

/* Levenshtein's distance. */
static unsigned distance(const char *a, const char *b)
{
	unsigned row[LONGEST_COMPARED + 1];
	size_t a_length = strnlen(a, LONGEST_COMPARED), b_length = strnlen(b, LONGEST_COMPARED);

	for (size_t j = 0; j <= b_length; j++)
		row[j] = (unsigned)j;
	for (size_t i = 0; i < a_length; i++) {
		unsigned diagonal = row[0]++;

		for (size_t j = 1; j <= b_length; j++) {
			unsigned replace = diagonal + (sg_lower(a[i]) != sg_lower(b[j - 1]));

			diagonal = row[j];
			row[j] = (unsigned)sg_min(replace, sg_min(row[j], row[j - 1]) + 1);
		}
	}
	return row[b_length];
}

void sg_nearest_offer(struct sg_nearest *nearest, const char *candidate)
{
	unsigned found = distance(nearest->typed, candidate);

	if (!nearest->best || found < nearest->distance) {
		nearest->best = candidate;
		nearest->distance = found;
	}
}

int sg_choose(const char *what, const char *typed, const char *const *words, struct sg_error *error)
{
	struct sg_nearest nearest = {.typed = typed};
	char all[SG_MESSAGE_SIZE / 2] = "";

	for (int i = 0; words[i]; i++)
		if (sg_same_word(typed, words[i]))
			return i;
	for (int i = 0; words[i]; i++) {
		size_t used = strlen(all);

		sg_nearest_offer(&nearest, words[i]);
		sg_format(all + used, sizeof all - used, "%s%s", i ? ", " : "", words[i]);
	}
	sg_error_set(error, "unknown %s '%.64s'; did you mean '%s'? (valid: %s)", what, typed,
	             nearest.best, all);
	return -1;
}
