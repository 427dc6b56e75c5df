/* Builds a job's environment without setenv, which programs such as bash replace. */
#pragma once

#include "core/base/text.h"
#include "core/gpu/visibility.h"

/* Apptainer and Singularity set NAME in the container from PREFIX + NAME. NULL-terminated. */
extern const char *const sg_container_prefixes[];

/* Adds to a list of changes. A NULL value removes the variable. */
void sg_environment_note(struct sg_buffer *changes, const char *prefix, const char *name,
                         const char *value);

/*
 * A copy of `env` with those changes, which it frees. It is one block of memory, but shares the
 * other strings with `env`. NULL if memory ran out.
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
