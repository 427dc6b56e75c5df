/* Writes into a loaded object's code and tables, and restores their protection afterwards. */
#pragma once

#include "hook/object.h"

/* Starts as {.object = object}. One range stays writable between writes, to save system calls. */
struct sg_patch {
	const struct sg_object *object;
	uintptr_t start, end;
	int protection;
	int error; /* of the first write that failed */
};

void sg_patch_write(struct sg_patch *patch, void *where, uintptr_t value);

/* Replaces instructions that no thread is running. The rest of their page stays executable. */
void sg_patch_code(struct sg_patch *patch, void *where, const void *code, size_t size);

/* Returns what should be in the slot of the symbol `name`, or NULL to leave it. */
typedef void *sg_replace_fn(const void *context, const char *name, void *current);

/* Offers every slot in which the loader puts a symbol's address. Returns as sg_patch_finish. */
int sg_patch_slots(const struct sg_object *object, sg_replace_fn *replace, const void *context);

/* Returns 0, or the errno of the first write that failed. */
int sg_patch_finish(struct sg_patch *patch);
