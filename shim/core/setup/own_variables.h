/*
 * What a job's own visibility variables mean, and how they are rewritten for a child. Nothing here
 * allocates, if the list of changes is a fixed buffer.
 */
#pragma once

#include "core/base/text.h"
#include "core/setup/marker.h"

/* "NAME=value": what a variable held before it was folded, so that the guard can still say so. */
#define SG_FOLDED_VARIABLE "SLOTGPU_FOLDED"

/* Whether the value is the scheduler's own list of the job's GPUs, which a script has copied. */
bool sg_own_is_copied(const struct sg_marker *marker, enum sg_variable variable, const char *value);

/* The value itself, or for a copied list the part of the slot that it names: NULL for all. */
const char *sg_own_meaning(const struct sg_marker *marker, enum sg_variable variable,
                           const char *value);

/* The meanings of the variables in `env`. One that holds what was exported counts as unset. */
void sg_own_variables(const struct sg_marker *marker, char *const *env, struct sg_variables *own);

/* Adds the plain numbers by which that variable picks what is visible. */
void sg_own_add_numbers(struct sg_buffer *out, const struct sg_gpus *slot,
                        const struct sg_visible *visible, enum sg_variable variable);

/*
 * Notes the changes for a child. Frameworks read the variables by themselves, so a list that is
 * copied or folded becomes plain numbers. A child that may be bare, without the shim, gets UUIDs.
 */
void sg_own_rewrite(const struct sg_marker *marker, char *const *env, bool may_be_bare,
                    struct sg_buffer *changes);

/* Notes the changes that turn those UUIDs back, in a process that has the shim after all. */
void sg_own_restore(const struct sg_marker *marker, char *const *env, struct sg_buffer *changes);
