/*
 * dl_iterate_phdr, made safe for forks. glibc holds a lock during a walk, and a child that is
 * forked then finds it locked for good, and hangs in its first dlopen.
 */
#pragma once

#include <link.h>

typedef int sg_visit_fn(struct dl_phdr_info *info, size_t size, void *context);

/* As dl_iterate_phdr. Walks may nest. */
int sg_walk(sg_visit_fn *visit, void *context);

/* From now on, forks and walks wait for each other. Call it once, and not inside a fork. */
void sg_walk_watch_forks(void);
