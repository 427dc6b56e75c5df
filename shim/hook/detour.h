/*
 * Wraps a function that is called directly, and so through no table. A jump replaces its first
 * instructions, which move to a stub in a page nearby.
 */
#pragma once

#include "hook/object.h"

#define SG_DETOUR_WORDS 8

struct sg_detour {
	/* Runs in place of the function, which takes integers or pointers. Must be first. */
	int (*handler)(struct sg_detour *detour, const uintptr_t words[SG_DETOUR_WORDS]);
	uint8_t *code;
	size_t size;
	struct sg_detour *next;

	void *original; /* calls the function as it was */
};

/* Starts as zeros. Its detours are all in one object, and last as long as that does. */
struct sg_detours {
	struct sg_detour *first;
	struct sg_stub *stubs;
	size_t stub_bytes;
};

/*
 * No thread may be running the functions. One that cannot be wrapped safely stays exactly as it
 * is. Returns whether all were wrapped.
 */
bool sg_detours_install(struct sg_detours *detours, const struct sg_object *object);

/* Whether the object has one of these jumps. A copy that was loaded anew has none. */
bool sg_detours_are_in(const struct sg_detours *detours, const struct sg_object *object);

/* Frees the stubs, once no object has the jumps. */
void sg_detours_release(struct sg_detours *detours);
