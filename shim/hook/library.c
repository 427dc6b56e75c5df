#include "hook/library.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "hook/loader.h"

#define MOST_SWAPS 2048 /* for one library */

struct sg_binder {
	struct sg_library *library;
	struct sg_patch patch;
	bool is_further_copy;
};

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
	if (!library->first_symbol) {
		library->first_symbol = symbol;
		library->first_wrapper = wrapper;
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
	if (library->first_symbol == symbol)
		library->first_symbol = NULL;
	sg_bind(binder, name, inner, wrapper);
	return true;
}

static bool visit_functions(struct sg_binder *binder, bool with_wrapped, sg_function_fn *visit,
                            void *context)
{
	const struct sg_object *object = binder->patch.object;

	for (uint32_t i = 1, count = sg_object_symbol_count(object); i < count; i++) {
		const ElfW(Sym) *symbol = &object->symbols[i];

		if (sg_object_exports_function(object, i) &&
		    (with_wrapped || sg_object_holds(object, symbol)) &&
		    !visit(binder, object->strings + symbol->st_name, context))
			return false;
	}
	return true;
}

bool sg_binder_each_unwrapped(struct sg_binder *binder, sg_function_fn *visit, void *context)
{
	return visit_functions(binder, false, visit, context);
}

bool sg_binder_each_function(struct sg_binder *binder, sg_function_fn *visit, void *context)
{
	return visit_functions(binder, true, visit, context);
}

const char *sg_binder_soname(const struct sg_binder *binder)
{
	return binder->patch.object->soname;
}

static void note_error(struct sg_library *library, int error)
{
	if (error)
		library->patch_error = error;
}

void sg_library_bind(struct sg_library *library, const struct sg_object *object,
                     const struct sg_hook_callbacks *callbacks)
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
	callbacks->bind(library, &binder);
	note_error(library, sg_patch_finish(&binder.patch));
}

struct importer {
	const struct sg_library *library;
	const struct sg_hook_callbacks *callbacks;
};

static void *replace_import(const void *context, const char *name, void *current)
{
	const struct importer *importer = context;

	(void)current;
	return importer->callbacks->import(importer->library, name);
}

void sg_library_patch_imports(struct sg_library *library, const struct sg_object *object,
                              const struct sg_hook_callbacks *callbacks)
{
	struct importer importer = {library, callbacks};

	note_error(library, sg_patch_slots(object, replace_import, &importer));
}

void *sg_library_swap(const struct sg_library *library, void *function)
{
	for (size_t i = 0; i < library->swap_count; i++)
		if (library->swaps[i].real == function)
			return library->swaps[i].wrapper;
	return function;
}

void sg_library_pin(struct sg_library *library)
{
	if (!atomic_exchange(&library->is_pinned, true))
		sg_loader_pin(library->path);
}
