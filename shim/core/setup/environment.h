/* Builds a job's environment without setenv, which programs such as bash replace. */
#pragma once

#include "core/base/text.h"
#include "core/gpu/visibility.h"

/* Apptainer and Singularity set NAME in the container from PREFIX + NAME. NULL-terminated. */
extern const char *const sg_container_prefixes[];

/* Adds to a list of changes. A NULL value removes the variable. */
void sg_environment_note(struct sg_buffer *changes, const char *prefix, const char *name,
                         const char *value);

/* The most entries that `env` has after those changes, with its NULL. */
size_t sg_environment_count(char *const *env, const struct sg_buffer *changes);

/* Fills `entries` with `env` after those changes. It shares their strings, and allocates nothing.
 */
char **sg_environment_merge(char *const *env, const struct sg_buffer *changes, char **entries);

/*
 * The same in one new block of memory, which shares only the strings of `env`. Frees the changes.
 * NULL if memory ran out.
 */
char **sg_environment_apply(char *const *env, struct sg_buffer *changes);

/* The same with that marker ("NAME=value") and those visibility variables. */
char **sg_environment_build(char *const *env, const char *marker,
                            const struct sg_variables *variables);

/*
 * Repoints the replaced entries of the original array, whose end cannot move. Programs on musl
 * get that array as main's third argument, and Go reads it from the stack.
 */
void sg_environment_update_original(char **original, char *const *built);
