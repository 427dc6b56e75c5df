/* Where a library comes from that the loader's search does not find. */
#pragma once

#include "inspect/cards.h"
#include "inspect/subject.h"
#include "package/tree.h"

struct sg_surroundings {
	struct sg_part_cache *cache;
	const struct sg_judged_cards *cards;
	const struct sg_tree *tree;       /* NULL for a file on its own */
	const struct sg_package *package; /* the file's, or NULL */
};

/*
 * As sg_subject_read. A library also gets what its package, its dependencies and its framework have
 * in the tree. What they or the driver of a named card would bring is expected, and no problem.
 */
void sg_subject_read_in(struct sg_subject *subject, const char *path,
                        const struct sg_surroundings *around);

/* For a file that was named alone. If it lies in site-packages, those are its tree. */
void sg_subject_read_alone(struct sg_subject *subject, const char *path,
                           struct sg_part_cache *cache, const struct sg_judged_cards *cards);
