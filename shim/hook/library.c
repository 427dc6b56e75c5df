#include "hook/library.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "core/base/system.h"
#include "core/base/text.h"
#include "hook/loader.h"
#include "hook/thread.h"
#include "hook/walk.h"

#define MOST_SWAPS 1024 /* for one library */

extern struct sg_library *const __start_sg_libraries[] __attribute__((visibility("hidden")));
extern struct sg_library *const __stop_sg_libraries[] __attribute__((visibility("hidden")));

#define EACH_LIBRARY(entry)                                            \
	for (struct sg_library *const *(entry) = __start_sg_libraries; \
	     (entry) < __stop_sg_libraries; (entry)++)

struct sg_binder {
	struct sg_library *library;
	struct sg_patch patch;
	bool is_further_copy;
};

/* glibc's lock on its list already keeps scans apart, but musl has none. */
static struct sg_mutex lock = SG_MUTEX(NULL);
static _Atomic uint64_t scanned_generation;
static uint64_t scanned_loads, scanned_unloads;
static size_t scanned_objects;

struct scan {
	uint64_t generation;
	size_t first_new, position;
	bool has_bound, has_matched, is_done;
};

/* ---- Binding one object ---- */

void sg_bind(struct sg_binder *binder, const char *name, void *real, void *wrapper)
{
	struct sg_library *library = binder->library;
	const struct sg_object *object = binder->patch.object;
	ElfW(Sym) *symbol = sg_object_function(object, name);
	void *address = symbol ? sg_object_address(object, symbol) : NULL;

	if (address == wrapper && wrapper)
		return;
	if (!binder->is_further_copy)
		*(void **)real = address;
	if (!symbol || !wrapper || !*(void **)real)
		return;
	if (library->swap_count < MOST_SWAPS)
		library->swaps[library->swap_count++] = (struct sg_swap){address, wrapper};
	else
		library->patch_error = ENOBUFS;
	if (!library->signal_probe) {
		library->signal_probe = symbol;
		library->signal_probe_wrapper = wrapper;
	}
	sg_patch_write(&binder->patch, &symbol->st_value, (uintptr_t)wrapper - object->base);
}

bool sg_bind_around(struct sg_binder *binder, const char *name, void *inner, void *wrapper)
{
	struct sg_library *library = binder->library;
	const ElfW(Sym) *symbol =
		binder->is_further_copy ? NULL : sg_object_function(binder->patch.object, name);
	void *below = symbol ? sg_object_address(binder->patch.object, symbol) : NULL;

	if (!below || below == wrapper)
		return false;
	for (size_t i = 0; i < library->swap_count; i++)
		if (library->swaps[i].wrapper == below)
			library->swaps[i].wrapper = wrapper;
	if (library->signal_probe == symbol)
		library->signal_probe = NULL;
	sg_bind(binder, name, inner, wrapper);
	return true;
}

bool sg_binder_each_unwrapped(struct sg_binder *binder, sg_function_fn *visit, void *context)
{
	const struct sg_object *object = binder->patch.object;

	for (uint32_t i = 1, count = sg_object_symbol_count(object); i < count; i++) {
		const ElfW(Sym) *symbol = &object->symbols[i];

		if (sg_object_exports_function(object, i) && sg_object_holds(object, symbol) &&
		    !visit(binder, object->strings + symbol->st_name, context))
			return false;
	}
	return true;
}

const char *sg_binder_soname(const struct sg_binder *binder)
{
	return binder->patch.object->soname;
}

static void finish(struct sg_library *library, struct sg_patch *patch)
{
	if (sg_patch_finish(patch))
		library->patch_error = patch->error;
}

static void bind_object(struct sg_library *library, const struct sg_object *object)
{
	struct sg_binder binder = {library, {.object = object}, library->base != 0};

	if (!library->swaps)
		library->swaps = malloc(MOST_SWAPS * sizeof *library->swaps);
	if (!library->swaps) {
		library->patch_error = ENOMEM;
		return;
	}
	if (binder.is_further_copy) {
		library->needs_pin = true;
	} else {
		library->base = object->base;
		library->path = strdup(object->path);
	}
	sg_hooks_bind(library, &binder);
	library->has_unwatched = !sg_hooks_watch_unknown(library, &binder);
	finish(library, &binder.patch);
}

static void *replace_import(const void *library, const char *name, void *current)
{
	(void)current;
	return sg_hooks_import(library, name);
}

static void patch_imports(struct sg_library *library, const struct sg_object *object)
{
	struct sg_patch patch = {.object = object};

	sg_patch_slots(&patch, replace_import, library);
	finish(library, &patch);
}

/* The entry for the object: the one that is bound to it, else a free one, else any. */
static struct sg_library *entry_for(const struct sg_object *object)
{
	struct sg_library *found = NULL;

	if (!sg_skip_prefix(object->soname, "lib"))
		return NULL;
	EACH_LIBRARY(entry) {
		if (object->soname[3] != (*entry)->name[3] || !sg_object_is(object, (*entry)->name))
			continue;
		if ((*entry)->base == object->base)
			return *entry;

		/* The longer name wins: libnvidia-ml is a libnvidia too. */
		if (!found || strlen((*entry)->name) > strlen(found->name) ||
		    (found->base && strcmp((*entry)->name, found->name) == 0))
			found = *entry;
	}
	return found;
}

static void take_object(const struct sg_object *object, struct scan *scan)
{
	struct sg_library *library = entry_for(object);

	if (!sg_hooks_meet(object, library != NULL) || !library)
		return;
	scan->has_matched = true;
	if (library->import)
		patch_imports(library, object);
	if (!library->bind || library->base == object->base)
		return;
	if (library->base && library->copies != SG_COPIES_SHARE) {
		library->has_unhooked_copy = library->copies == SG_COPIES_WARN;
		return;
	}
	bind_object(library, object);
	scan->has_bound = true;
}

/* ---- Passes over the loader's list ---- */

static bool read_if_new(struct scan *scan, const struct dl_phdr_info *info,
                        struct sg_object *object)
{
	return scan->position++ >= scan->first_new && sg_object_from_info(object, info);
}

static int find_vendor(struct dl_phdr_info *info, size_t size, void *scan)
{
	struct sg_object object;

	(void)size;
	if (read_if_new(scan, info, &object))
		take_object(&object, scan);
	return 0;
}

void *sg_library_swap(const struct sg_library *library, void *function)
{
	for (size_t i = 0; i < library->swap_count; i++)
		if (library->swaps[i].real == function)
			return library->swaps[i].wrapper;
	return function;
}

/* Such as _Z24hipExtModuleLaunchKernelP18ihipModuleSymbol_t and so on. */
static bool is_hips_in_cpp(const char *name)
{
	return name[0] == '_' && name[1] == 'Z' && name[2] && name[3] && name[4] == 'h';
}

static void *replace_bound_address(const void *unused, const char *name, void *current)
{
	(void)unused;

	/*
	 * All that we wrap starts with cu, cl, hip, hsa or nvml, or is one of HIP's C++ functions.
	 */
	if (name[0] == 'c' || name[0] == 'h' || name[0] == 'n' || is_hips_in_cpp(name))
		EACH_LIBRARY(entry)
			current = sg_library_swap(*entry, current);
	return current;
}

/* What loaded together with a vendor library was relocated before we repointed its symbols. */
static int repoint_user(struct dl_phdr_info *info, size_t size, void *scan)
{
	struct sg_object object;
	struct sg_patch patch = {.object = &object};

	(void)size;
	if (read_if_new(scan, info, &object)) {
		sg_patch_slots(&patch, replace_bound_address, NULL);
		sg_patch_finish(&patch);
	}
	return 0;
}

static int find_survivor(struct dl_phdr_info *info, size_t size, void *unused)
{
	(void)size, (void)unused;
	EACH_LIBRARY(entry) {
		struct sg_library *library = *entry;
		struct sg_object object;

		if (library->base && library->base == info->dlpi_addr && library->path &&
		    sg_object_from_info(&object, info) && strcmp(object.path, library->path) == 0)
			library->is_still_loaded =
				!library->signal_probe ||
				sg_object_address(&object, library->signal_probe) ==
					library->signal_probe_wrapper;
	}
	return 0;
}

/* Returns whether a bound library has gone. */
static bool forget_unloaded(void)
{
	SG_KEEP_ERRNO;
	bool has_bound = false, has_lost = false;

	EACH_LIBRARY(entry) {
		(*entry)->is_still_loaded = false;
		has_bound |= (*entry)->base != 0;
	}
	if (has_bound)
		sg_walk(find_survivor, NULL);
	EACH_LIBRARY(entry) {
		struct sg_library *library = *entry;

		if (library->is_still_loaded || !library->base)
			continue;
		free(library->path);
		library->path = NULL;
		library->base = library->swap_count = 0;
		library->signal_probe = NULL;
		has_lost = true;
	}
	return has_lost;
}

static uint64_t generation_of(const struct dl_phdr_info *info)
{
	return info->dlpi_adds + info->dlpi_subs + 1;
}

static bool is_vendors(const struct sg_object *object)
{
	return entry_for(object) != NULL;
}

static void bind_new(struct scan *scan)
{
	SG_KEEP_ERRNO;

	sg_walk(find_vendor, scan);
	scanned_objects = scan->position;
	if (scan->has_bound) {
		scan->position = 0;
		sg_walk(repoint_user, scan);
	}
}

static void scan_list(const struct dl_phdr_info *first, struct scan *scan)
{
	/* A further copy may now take the place of one that has gone, so all count as new. */
	bool has_lost = first->dlpi_subs != scanned_unloads && forget_unloaded();

	scan->first_new = has_lost ? 0 : scanned_objects;
	if (has_lost ||
	    sg_loader_look_back(first->dlpi_adds - scanned_loads, is_vendors, &scan->first_new))
		bind_new(scan);
	scanned_loads = first->dlpi_adds;
	scanned_unloads = first->dlpi_subs;
	scanned_generation = generation_of(first);
}

/* Runs inside a walk, so that the list cannot change between the passes. */
static int scan_with_list_held(struct dl_phdr_info *first, size_t size, void *context)
{
	struct scan *scan = context;

	(void)size;
	if (scan->generation && scan->generation != generation_of(first))
		return 1;
	if (!sg_libraries_are_scanned(generation_of(first))) {
		SG_LOCKED(&lock);

		scan_list(first, scan);
	}
	scan->is_done = true;
	return 1;
}

void sg_library_pin(struct sg_library *library)
{
	if (!atomic_exchange(&library->is_pinned, true))
		sg_loader_pin(library->path);
}

static void follow_up(struct sg_library *library)
{
	SG_KEEP_ERRNO;
	int error = atomic_exchange(&library->patch_error, 0);

	if (error)
		sg_hooks_report_failure(library->name, error);
	if (atomic_exchange(&library->has_unhooked_copy, false))
		sg_hooks_report_copy(library->name);
	if (atomic_exchange(&library->has_unwatched, false))
		sg_hooks_report_unwatched(library->name);
	if (library->needs_pin)
		sg_library_pin(library);
}

bool sg_libraries_scan(uint64_t generation)
{
	struct scan scan = {.generation = generation};

	sg_walk(scan_with_list_held, &scan);
	if (scan.has_matched)
		EACH_LIBRARY(entry)
			follow_up(*entry);
	return scan.is_done;
}

void sg_libraries_check_handle(void *handle)
{
	SG_KEEP_ERRNO;
	struct sg_object object;
	const struct sg_library *library =
		sg_loader_read_foreign(handle, &object) ? entry_for(&object) : NULL;

	if (library && sg_hooks_meet(&object, true))
		sg_hooks_report_namespace(library->name);
}

static int read_generation(struct dl_phdr_info *first, size_t size, void *generation)
{
	(void)size;
	*(uint64_t *)generation = generation_of(first);
	return 1;
}

uint64_t sg_libraries_generation(void)
{
	uint64_t generation = 0;

	sg_walk(read_generation, &generation);
	return generation;
}

bool sg_libraries_are_scanned(uint64_t generation)
{
	return generation == scanned_generation;
}
