/* Wraps every way in which libc starts a program, so that the preload follows the job. */
#pragma once

#include "core/child/child.h"
#include "hook/loader.h"

/* The function of that name in libc, or in a later preload. */
#define SG_NEXT(name) ((__typeof__(&(name)))sg_loader_find_next(#name))

/* Call when the process has entered a job. Until then, children are left alone. */
void sg_follow_start(void);
bool sg_follow_is_on(void);

/* As sg_child_plan, for this process's job. Keeps errno. */
size_t sg_follow_plan(struct sg_child *child, const struct sg_executable *executable,
                      char *const *env);
