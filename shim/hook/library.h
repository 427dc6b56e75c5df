/*
 * Binds vendor libraries as they load. The shim exports no vendor name. It repoints the symbols
 * in the library's own table, so that the loader hands out our wrappers by every route, and it
 * rewrites the slots that already hold a real address.
 */
#pragma once

#include <stdatomic.h>

#include "hook/patch.h"

struct sg_binder;

/* What happens to a further copy of a library once every entry with its name is bound. */
enum sg_copies {
	SG_COPIES_WARN,   /* only its imports are patched, and a message says so */
	SG_COPIES_IGNORE, /* the same, in silence */
	SG_COPIES_SHARE,  /* its calls go to the first copy, through our wrappers */
};

enum sg_library_problem { SG_UNHOOKED_COPY = 1, SG_TOO_MANY_UNKNOWN = 2, SG_OTHER_NAMESPACE = 4 };

struct sg_library {
	char name[20]; /* as for sg_object_is */
	enum sg_copies copies;
	bool watches_unknown_exports; /* see api/unknown_exports.h */

	/*
	 * Any may be NULL. `bind` calls sg_bind for each function, and `bind_last` comes after all
	 * other wrappers. `import` replaces a function that the library calls.
	 */
	void (*bind)(struct sg_binder *binder), (*bind_last)(struct sg_binder *binder);
	void *(*import)(const char *name);

	/* The bound copy. */
	uintptr_t base;
	char *path;
	const ElfW(Sym) *first_symbol; /* that we repointed; a reload would reset it */
	void *first_wrapper;
	struct sg_swap {
		void *real, *wrapper;
	} * swaps;
	size_t swap_count;
	bool is_still_loaded;

	/* Dealt with after a scan, outside the loader's lock. */
	atomic_bool needs_pin, is_pinned;
	atomic_uint problems;
	atomic_int patch_error;
};

/* Defines and registers a library: SG_LIBRARY(variable) = {...}; */
#define SG_LIBRARY(variable)                                                \
	extern struct sg_library variable;                                  \
	static struct sg_library *const variable##_entry                    \
		__attribute__((section("sg_libraries"), used)) = &variable; \
	struct sg_library variable

/* Sets the function pointer at `real`, to NULL if the library lacks it. `wrapper` may be NULL. */
void sg_bind(struct sg_binder *binder, const char *name, void *real, void *wrapper);

/* Wraps the function as it now is, and stores that in `inner`. False if the library lacks it. */
bool sg_bind_around(struct sg_binder *binder, const char *name, void *inner, void *wrapper);

/* Visits the library's functions that have no wrapper. Stops and is false when `visit` is. */
typedef bool sg_function_fn(struct sg_binder *binder, const char *name, void *context);
bool sg_binder_each_unwrapped(struct sg_binder *binder, sg_function_fn *visit, void *context);

/* The same for all of its functions. */
bool sg_binder_each_function(struct sg_binder *binder, sg_function_fn *visit, void *context);

const char *sg_binder_soname(const struct sg_binder *binder);

/* The wrapper for a real function's address; any other address comes back as it is. */
void *sg_library_swap(const struct sg_library *library, void *function);

/* Keeps the library loaded, as we will call its functions from a thread of our own. */
void sg_library_pin(struct sg_library *library);

/* How a scan reaches the rest of the shim. */
struct sg_hook_callbacks {
	/* Is told of each new library. Returns whether to bind it, should it be a vendor's. */
	bool (*meet)(const struct sg_object *object, bool is_vendors);

	/* These call the library's own `bind` and `import`, and may add to them. */
	void (*bind)(struct sg_library *library, struct sg_binder *binder);
	void *(*import)(const struct sg_library *library, const char *name);

	/* Runs outside the loader's lock. `error` is the errno of a patch that failed, or 0. */
	void (*report)(const char *name, unsigned problems, int error);

	/* Is told of an object that may hold a CUDA runtime, unless its code may be running. */
	void (*meet_page_aligned_tls)(const struct sg_object *object);
};

/* For a scan that has found a copy of the library. */
void sg_library_bind(struct sg_library *library, const struct sg_object *object,
                     const struct sg_hook_callbacks *callbacks);
void sg_library_patch_imports(struct sg_library *library, const struct sg_object *object,
                              const struct sg_hook_callbacks *callbacks);
