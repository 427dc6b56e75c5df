#include "core/base/choices.h"

#include <string.h>

#include "core/base/system.h"
#include "core/base/text.h"

#define LONGEST_COMPARED 64

/* Levenshtein's distance, in which two letters that are swapped count as one mistake. */
static unsigned distance(const char *a, const char *b)
{
	unsigned rows[3][LONGEST_COMPARED + 1] = {0};
	size_t a_length = strnlen(a, LONGEST_COMPARED), b_length = strnlen(b, LONGEST_COMPARED);

	for (size_t i = 0; i <= a_length; i++) {
		unsigned *row = rows[i % 3], *above = rows[(i + 2) % 3],
			 *second = rows[(i + 1) % 3];

		for (size_t j = 0; j <= b_length; j++) {
			uint64_t least = i + j;

			if (i && j)
				least = sg_min(above[j - 1] +
				                       (sg_lower(a[i - 1]) != sg_lower(b[j - 1])),
				               sg_min(above[j], row[j - 1]) + 1);
			if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1])
				least = sg_min(least, second[j - 2] + 1);
			row[j] = (unsigned)least;
		}
	}
	return rows[a_length % 3][b_length];
}

/* One mistake in three letters, or a word that is the start of the other. */
static bool is_close(const char *typed, const char *candidate, unsigned mistakes)
{
	size_t shorter = sg_min(strlen(typed), strlen(candidate));

	return 3 * mistakes <= sg_max(strlen(typed), strlen(candidate)) ||
	       (shorter >= 3 && (sg_skip_prefix_any_case(typed, candidate) ||
	                         sg_skip_prefix_any_case(candidate, typed)));
}

void sg_nearest_offer(struct sg_nearest *nearest, const char *candidate)
{
	unsigned found = distance(nearest->typed, candidate);

	if (is_close(nearest->typed, candidate, found) &&
	    (!nearest->best || found < nearest->distance)) {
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
	if (nearest.best)
		sg_error_set(error, "unknown %s '%.64s'; did you mean '%s'? (valid: %s)", what,
		             typed, nearest.best, all);
	else
		sg_error_set(error, "unknown %s '%.64s' (valid: %s)", what, typed, all);
	return -1;
}
