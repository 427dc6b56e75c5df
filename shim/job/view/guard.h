/* The guard: what happens when a program names a GPU that it does not have. */
#pragma once

#include <stdatomic.h>

#include "core/gpu/visibility.h"

/* An API whose calls take device ordinals. */
struct sg_guarded_api {
	enum sg_vendor vendor;

	/* How many devices the program sees, or SG_UNKNOWN while the API cannot tell. */
	int (*count)(void);

	/* Without `count`, a runtime's own function for that, which may be NULL, and its answer. */
	int (*get_count)(int *count);
	atomic_int known_count;

	atomic_int refusal;   /* not 0: every guarded call fails with this code */
	bool takes_locations; /* for the letter 'v' in a call's shape */
};

/* One for each guarded function. Starts as zeros. */
struct sg_guard_site {
	atomic_int next_ordinal; /* if the program is counting up from 0 */
};

/*
 * No guarded function takes more than this many arguments, and none is a floating-point number,
 * so one wrapper can pass on the arguments of any.
 */
#define SG_GUARD_WORDS 8
#define SG_GUARD_PARAMETERS                                                                 \
	uintptr_t a0, uintptr_t a1, uintptr_t a2, uintptr_t a3, uintptr_t a4, uintptr_t a5, \
		uintptr_t a6, uintptr_t a7
#define SG_GUARD_ARGUMENTS a0, a1, a2, a3, a4, a5, a6, a7

/*
 * A call's shape tells where its device ordinals are, with a letter for each argument:
 *
 *   .  no ordinal
 *   d  an ordinal that the call asks about
 *   s  an ordinal that the call selects
 *   h  an ordinal that the call turns into a handle: a selection, or a step of an enumeration
 *   c  an ordinal or a negative number for the CPU, which the call may ignore
 *   l  a location, by value, which the call may ignore
 *   v  'c' in an API's older releases, and 'l' where it takes locations
 *   L  a pointer to a location
 *   P  a pointer to allocation or pool properties
 *   M  a pointer to the parameters of a 3D peer copy
 *   N  an array of ordinals, whose length is the next argument
 *   A  an array of access descriptors, whose length is the next argument
 *   B  an array of locations, whose length is two arguments later
 */
struct sg_guarded_call {
	struct sg_guarded_api *api;
	struct sg_guard_site *site;
	const char *name;
	const char *shape;
	int (*function)(SG_GUARD_PARAMETERS);
	uintptr_t words[SG_GUARD_WORDS];
};

/* Checks the call's ordinals, makes the call, and returns its code. */
int sg_guard_call(struct sg_guarded_call *call);

/* For a wrapper that has found by itself that `index` is not one of `count` devices. */
void sg_guard_out_of_range_index(const char *name, enum sg_vendor vendor, int64_t index, int count);

/* The same for an entry of the job's visibility list, which counts once for each value. */
void sg_guard_out_of_range_entry(const char *variable, const char *value,
                                 const struct sg_out_of_range *out_of_range);

/* The same for a device handle that the program should never have had. */
void sg_guard_out_of_range_handle(const char *name);
