/* Where one loader looks for libraries. Private to dependencies.c and search.c. */
#pragma once

#include "elf/dependencies.h"

struct sg_search {
	unsigned char class;
	unsigned machine;
	char *interpreter, *cache;
	size_t cache_size;
	char lib[64];                     /* what $LIB is */
	struct sg_strings subdirectories; /* of each directory, best first; the last is "" */
	struct sg_strings configured, defaults;
};

/* `interpreter` may be NULL. */
struct sg_search *sg_search_make(const struct sg_root *root, unsigned char class, unsigned machine,
                                 const char *interpreter);
void sg_search_free(struct sg_search *search);

/* As sg_closure_candidates. Unless `wants_all`, it stops where the loader does. */
struct sg_candidates sg_search_run(const struct sg_closure *closure, const char *name,
                                   const struct sg_elf_object *caller, bool wants_all);
