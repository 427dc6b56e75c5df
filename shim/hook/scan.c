#include "hook/scan.h"

#include <stdlib.h>
#include <string.h>

#include "core/base/system.h"
#include "hook/function_names.h"
#include "hook/loader.h"
#include "hook/machine.h"
#include "hook/thread.h"
#include "hook/walk.h"

extern struct sg_library *const __start_sg_libraries[] __attribute__((visibility("hidden")));
extern struct sg_library *const __stop_sg_libraries[] __attribute__((visibility("hidden")));

#define EACH_LIBRARY(entry)                                            \
	for (struct sg_library *const *(entry) = __start_sg_libraries; \
	     (entry) < __stop_sg_libraries; (entry)++)

/* A CUDA runtime has far more code than this, and code lies before the dynamic section. */
#define LEAST_RUNTIME_BYTES (128 << 10)

/* glibc's lock on its list already keeps scans apart, but musl has none. */
static struct sg_mutex lock = SG_MUTEX(NULL);
static _Atomic uint64_t scanned_generation;
static uint64_t scanned_loads, scanned_unloads;
static size_t scanned_objects;

struct scan {
	const struct sg_hook_callbacks *callbacks;
	uint64_t generation;
	size_t first_new, position;
	bool may_have_vendor, may_have_aligned_tls;
	bool has_bound, has_matched, is_done;
};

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

	if (!scan->callbacks->meet(object, library != NULL) || !library)
		return;
	scan->has_matched = true;
	if (library->import)
		sg_library_patch_imports(library, object, scan->callbacks);
	if (!library->bind || library->base == object->base)
		return;
	if (library->base && library->copies != SG_COPIES_SHARE) {
		if (library->copies == SG_COPIES_WARN)
			library->problems |= SG_UNHOOKED_COPY;
		return;
	}
	sg_library_bind(library, object, scan->callbacks);
	scan->has_bound = true;
}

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

static void *replace_bound_address(const void *unused, const char *name, void *current)
{
	(void)unused;
	if (sg_may_be_vendor_function(name))
		EACH_LIBRARY(entry)
			current = sg_library_swap(*entry, current);
	return current;
}

/* What loaded together with a vendor library was relocated before we repointed its symbols. */
static int repoint_user(struct dl_phdr_info *info, size_t size, void *scan)
{
	struct sg_object object;

	(void)size;
	if (read_if_new(scan, info, &object))
		sg_patch_slots(&object, replace_bound_address, NULL);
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
				!library->first_symbol ||
				sg_object_address(&object, library->first_symbol) ==
					library->first_wrapper;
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
		library->first_symbol = NULL;
		has_lost = true;
	}
	return has_lost;
}

static uint64_t generation_of(const struct dl_phdr_info *info)
{
	return info->dlpi_adds + info->dlpi_subs + 1;
}

static bool may_have_aligned_tls(const struct link_map *map)
{
	struct sg_object object;

	return !sg_object_segments_from_dynamic(&object, map->l_addr, map->l_ld) ||
	       sg_object_has_page_aligned_tls(&object);
}

/* A quick look, so that most scans need no walk. */
static void look_at_new(const struct link_map *map, void *context)
{
	struct scan *scan = context;
	struct sg_object object;

	sg_object_name_only(&object, map->l_addr, map->l_ld);
	scan->may_have_vendor |= entry_for(&object) != NULL;

	/* Only the loader's own call comes before a new library's constructors. */
	if (scanned_loads && !scan->generation &&
	    (uintptr_t)map->l_ld - map->l_addr >= LEAST_RUNTIME_BYTES)
		scan->may_have_aligned_tls |= may_have_aligned_tls(map);
}

static int find_aligned_tls(struct dl_phdr_info *info, size_t size, void *context)
{
	struct scan *scan = context;
	struct sg_object object;

	(void)size;
	if (scan->position++ < scan->first_new || !info->dlpi_tls_modid)
		return 0;
	sg_object_segments_from_info(&object, info);
	if (!sg_object_has_page_aligned_tls(&object) || !sg_object_from_info(&object, info))
		return 0;

	const struct sg_library *library = entry_for(&object);
	bool is_bound = library && library->base == object.base;

	/* A library that does not announce itself has been running since before this scan. */
	if (!is_bound && (!scanned_loads || sg_object_imports(&object, "__gmon_start__")))
		scan->callbacks->meet_page_aligned_tls(&object);
	return 0;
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
	size_t first_new = scanned_objects;

	/* The thread pointer is aligned for the variables of all that loaded with the program. */
	scan->may_have_aligned_tls =
		!scanned_loads && sg_machine_thread_pointer() % SG_TLS_PAGE_BYTES == 0;
	if (!sg_loader_visit_newest(first->dlpi_adds - scanned_loads, look_at_new, scan,
	                            &first_new) ||
	    scan->may_have_vendor || has_lost) {
		scan->first_new = has_lost ? 0 : first_new;
		bind_new(scan);
	}
	if (scan->may_have_aligned_tls) {
		scan->first_new = first_new;
		scan->position = 0;
		sg_walk(find_aligned_tls, scan);
	}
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

/* Does what may not be done under the loader's lock. */
static void follow_up(struct sg_library *library, const struct sg_hook_callbacks *callbacks)
{
	SG_KEEP_ERRNO;
	int error = atomic_exchange(&library->patch_error, 0);

	callbacks->report(library->name, atomic_exchange(&library->problems, 0), error);
	if (library->needs_pin)
		sg_library_pin(library);
}

/* The last of the objects that the program started with, or NULL if one of them needs a scan. */
static const struct link_map *look_at_start(void)
{
	struct scan scan = {0};
	size_t count, first;
	const struct link_map *last = sg_loader_last(&count);

	if (!sg_loader_visit_newest(count, look_at_new, &scan, &first) || scan.may_have_vendor)
		return NULL;

	/* The thread pointer may be aligned by chance. */
	if (sg_machine_thread_pointer() % SG_TLS_PAGE_BYTES == 0)
		for (const struct link_map *map = last; map; map = map->l_prev)
			if (may_have_aligned_tls(map))
				return NULL;
	scanned_loads = count;
	return last;
}

/*
 * Most processes start with nothing to bind and never load more. They are spared every walk. The
 * libraries of a program's start stay loaded, so the last of them can be read without the lock.
 */
bool sg_libraries_are_only_plain(void)
{
	static const struct link_map *last;
	static bool has_looked;

	if (!has_looked)
		last = look_at_start();
	has_looked = true;
	return last && !last->l_next;
}

bool sg_libraries_scan(const struct sg_hook_callbacks *callbacks, uint64_t generation)
{
	struct scan scan = {.callbacks = callbacks, .generation = generation};

	sg_walk(scan_with_list_held, &scan);
	if (scan.has_matched)
		EACH_LIBRARY(entry)
			follow_up(*entry, callbacks);
	return scan.is_done;
}

void sg_libraries_check_handle(const struct sg_hook_callbacks *callbacks, void *handle)
{
	SG_KEEP_ERRNO;
	struct sg_object object;
	const struct sg_library *library =
		sg_loader_read_foreign(handle, &object) ? entry_for(&object) : NULL;

	if (library && callbacks->meet(&object, true))
		callbacks->report(library->name, SG_OTHER_NAMESPACE, 0);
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
