#include "hook/loader.h"

#include <dlfcn.h>
#include <stddef.h>

#include "core/base/system.h"
#include "hook/patch.h"
#include "hook/walk.h"

/* The head of glibc's list. */
extern struct r_debug _r_debug __attribute__((weak)); /* NOLINT(*-redundant-declaration) */

struct question {
	const char *name;
	void *answer;
};

static int ask_for_function(struct dl_phdr_info *info, size_t size, void *context)
{
	struct question *question = context;
	struct sg_object object;
	const ElfW(Sym) *symbol = sg_object_from_info(&object, info)
	                                  ? sg_object_function(&object, question->name)
	                                  : NULL;

	(void)size;
	if (symbol)
		question->answer = sg_object_address(&object, symbol);
	return symbol != NULL;
}

void *sg_loader_find(const char *name)
{
	struct question question = {.name = name};

	sg_walk(ask_for_function, &question);
	return question.answer;
}

bool sg_loader_is_glibc(void)
{
	return &_r_debug != NULL;
}

/* The loader leaves the head of its list in the program, for debuggers. */
static int ask_for_list(struct dl_phdr_info *program, size_t size, void *first)
{
	(void)size;
	for (const ElfW(Phdr) *segment = program->dlpi_phdr;
	     segment < program->dlpi_phdr + program->dlpi_phnum; segment++) {
		const ElfW(Dyn) *entry = (const void *)(program->dlpi_addr + segment->p_vaddr);

		for (; segment->p_type == PT_DYNAMIC && entry->d_tag != DT_NULL; entry++)
			if (entry->d_tag == DT_DEBUG && entry->d_un.d_ptr)
				*(struct link_map **)first =
					((struct r_debug *)entry->d_un.d_ptr)->r_map;
	}
	return 1;
}

static const struct link_map *first_map(void)
{
	struct link_map *first = NULL;

	if (sg_loader_is_glibc())
		return _r_debug.r_map;
	dl_iterate_phdr(ask_for_list, &first); /* musl takes no lock for the first step */
	return first;
}

bool sg_loader_program_defines(const char *name)
{
	const struct link_map *program = first_map();
	struct sg_object object;

	return program && sg_object_from_dynamic(&object, program->l_addr, program->l_ld) &&
	       sg_object_symbol(&object, name);
}

void *sg_loader_find_next(const char *name)
{
	void *earlier = NULL;
	bool is_past_shim = false;

	for (const struct link_map *map = first_map(); map; map = map->l_next) {
		struct sg_object object;
		const ElfW(Sym) *symbol = sg_object_from_dynamic(&object, map->l_addr, map->l_ld)
		                                  ? sg_object_function(&object, name)
		                                  : NULL;

		if (map->l_ld == _DYNAMIC)
			is_past_shim = true;
		else if (symbol && is_past_shim)
			return sg_object_address(&object, symbol);
		else if (symbol)
			earlier = sg_object_address(&object, symbol);
	}
	return earlier; /* someone loaded the shim with dlopen, after libc */
}

bool sg_loader_has_earlier_shim(void)
{
	for (const struct link_map *map = first_map(); map && map->l_ld != _DYNAMIC;
	     map = map->l_next) {
		struct sg_object object;

		if (!map->l_prev)
			continue; /* the program */
		sg_object_name_only(&object, map->l_addr, map->l_ld);
		if (sg_object_is(&object, "libslotgpu"))
			return true;
	}
	return false;
}

const struct link_map *sg_loader_last(size_t *count)
{
	const struct link_map *map = sg_loader_is_glibc() ? _r_debug.r_map : NULL;

	for (*count = 1; map && map->l_next; map = map->l_next)
		++*count;
	return map;
}

bool sg_loader_visit_newest(size_t count, sg_link_map_fn *visit, void *context, size_t *first)
{
	size_t position;
	const struct link_map *map = sg_loader_last(&position);

	if (!map)
		return false;
	for (; map && count; map = map->l_prev, count--, position--)
		if (map->l_prev && map->l_ld != _DYNAMIC && map->l_addr != _r_debug.r_ldbase)
			visit(map, context);
	*first = position;
	return true;
}

static int ask_if_listed(struct dl_phdr_info *first, size_t size, void *handle)
{
	(void)first, (void)size;
	for (const struct link_map *map = handle; map; map = map->l_prev)
		if (map == _r_debug.r_map)
			return 1;
	return -1;
}

bool sg_loader_read_foreign(void *handle, struct sg_object *object)
{
	static void *_Atomic known; /* a program asks one handle for hundreds of functions */
	const struct link_map *map = handle;

	if (!sg_loader_is_glibc() || handle == RTLD_DEFAULT || handle == RTLD_NEXT ||
	    handle == known)
		return false;
	known = handle;
	return sg_walk(ask_if_listed, handle) < 0 &&
	       sg_object_from_dynamic(object, map->l_addr, map->l_ld);
}

static int redirect_in_program(struct dl_phdr_info *program, size_t size, void *context)
{
	const struct question *question = context;
	struct sg_object object;
	struct sg_patch patch = {.object = &object};
	ElfW(Sym) *symbol = sg_object_from_info(&object, program)
	                            ? sg_object_function(&object, question->name)
	                            : NULL;

	(void)size;
	if (symbol)
		sg_patch_write(&patch, &symbol->st_value,
		               (uintptr_t)question->answer - object.base);
	sg_patch_finish(&patch);
	return 1;
}

void sg_loader_redirect(const char *name, void *function)
{
	SG_KEEP_ERRNO;

	sg_walk(redirect_in_program, &(struct question){name, function});
}

static int ask_for_library(struct dl_phdr_info *info, size_t size, void *name)
{
	struct sg_object object;

	(void)size;
	return sg_object_from_info(&object, info) && sg_object_is(&object, name);
}

bool sg_loader_has(const char *name)
{
	return sg_walk(ask_for_library, (void *)name);
}

const char *sg_loader_own_path(void)
{
	const struct link_map *map = first_map();

	while (map && map->l_ld != _DYNAMIC)
		map = map->l_next;
	return map ? map->l_name : NULL;
}

void sg_loader_pin(const char *path)
{
	/* A program without dlopen has no dlclose either. */
	void *(*open_library)(const char *, int) = sg_loader_find("dlopen");

	if (open_library && path && *path)
		open_library(path, RTLD_LAZY | RTLD_NOLOAD | RTLD_NODELETE);
}
