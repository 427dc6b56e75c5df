/*
 * Binds vendor libraries as they load. The shim exports no vendor name. It repoints the symbols
 * in the library's own table, so that the loader hands out our wrappers by every route, and it
 * rewrites the slots that already hold a real address.
 */
#ifndef SG_HOOK_LIBRARY_H
#define SG_HOOK_LIBRARY_H

#include <stdatomic.h>

#include "hook/patch.h"

struct sg_binder;

/* What happens to a further copy of a library once every entry with its name is bound. */
enum sg_copies {
	SG_COPIES_WARN,   /* only its imports are patched, and a message says so */
	SG_COPIES_IGNORE, /* the same, in silence */
	SG_COPIES_SHARE,  /* its calls go to the first copy, through our wrappers */
};

struct sg_library {
	char name[20]; /* as for sg_object_is */
	enum sg_copies copies;

	/*
	 * Either may be NULL. `bind` calls sg_bind for each function; `import` gives a replacement.
	 */
	void (*bind)(struct sg_binder *binder);
	void *(*import)(const char *name);

	/* The bound copy. */
	uintptr_t base;
	char *path;
	const ElfW(Sym) *signal_probe; /* a symbol that we repointed, which a reload would reset */
	void *signal_probe_wrapper;
	struct sg_swap {
		void *real, *wrapper;
	} * swaps;
	size_t swap_count;
	bool is_still_loaded;

	/* Dealt with after a scan, outside the loader's lock. */
	atomic_bool has_unhooked_copy, has_unwatched, needs_pin, is_pinned;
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

/* Puts `wrapper` in front of what the function is now, which goes to `inner`. False if there is
 * none. */
bool sg_bind_around(struct sg_binder *binder, const char *name, void *inner, void *wrapper);

/* Visits the library's functions that have no wrapper, until `visit` is false. So is it then. */
typedef bool sg_function_fn(struct sg_binder *binder, const char *name, void *context);
bool sg_binder_each_unwrapped(struct sg_binder *binder, sg_function_fn *visit, void *context);

const char *sg_binder_soname(const struct sg_binder *binder);

/* The wrapper for a real function's address; any other address comes back as it is. */
void *sg_library_swap(const struct sg_library *library, void *function);

/* For a library whose functions we will call from a thread of our own. */
void sg_library_pin(struct sg_library *library);

/* Counts loads and unloads. */
uint64_t sg_libraries_generation(void);
bool sg_libraries_are_scanned(uint64_t generation);

/*
 * Binds what has loaded since the last scan. Every object must be relocated: with a `generation`
 * other than 0, it does nothing and is false if the loader has moved on from that one.
 */
bool sg_libraries_scan(uint64_t generation);

/* Reports a vendor library that came from dlmopen, which no scan sees. */
void sg_libraries_check_handle(void *handle);

/* ---- Defined by the job ---- */

/* Enters the job, once. Returns whether this process is in one, or is traced. */
bool sg_hooks_start(void);

/* Told of each library. Returns whether to bind it, should it be a vendor's. */
bool sg_hooks_meet(const struct sg_object *object, bool is_vendors);

/* These call the library's own `bind` and `import`, and may add to them. */
void sg_hooks_bind(const struct sg_library *library, struct sg_binder *binder);
void *sg_hooks_import(const struct sg_library *library, const char *name);

/* Called after sg_hooks_bind, for the functions that it left. False if there are too many. */
bool sg_hooks_watch_unknown(struct sg_library *library, struct sg_binder *binder);

void sg_hooks_report_unwatched(const char *name);
void sg_hooks_report_copy(const char *name);
void sg_hooks_report_namespace(const char *name);
void sg_hooks_report_failure(const char *name, int error);

#endif
