#include "elf/dependencies.h"

#include <errno.h>
#include <libgen.h>
#include <stdlib.h>
#include <string.h>

#include "core/base/system.h"
#include "elf/search.h"
#include "util/cli.h"

static void free_object(struct sg_elf_object *object)
{
	sg_linkage_free(&object->linkage);
	sg_strings_free(&object->names);
	free(object->path);
	free(object->host_path);
	free(object->origin);
	free(object);
}

static char *directory_of(const char *path)
{
	SG_AUTO_FREE char *copy = sg_or_die(strdup(path));

	return sg_or_die(strdup(dirname(copy)));
}

/* The file may be loaded already, under another name. NULL if it is damaged. */
static struct sg_elf_object *add_object(struct sg_closure *closure, const struct sg_candidate *file,
                                        const struct sg_elf_object *caller, struct sg_error *error)
{
	SG_AUTO_ELF struct sg_elf elf;

	if (sg_elf_open(&elf, file->host_path, error) != SG_ELF_OPEN)
		return NULL;
	SG_EACH(known, &closure->objects)
		if ((*known)->device == elf.status.st_dev && (*known)->inode == elf.status.st_ino)
			return *known;

	struct sg_elf_object *object = sg_or_die(malloc(sizeof *object));

	*object = (struct sg_elf_object){.path = sg_or_die(strdup(file->path)),
	                                 .host_path = sg_or_die(strdup(file->host_path)),
	                                 .origin = directory_of(file->path),
	                                 .reason = file->reason,
	                                 .needed_by = caller,
	                                 .device = elf.status.st_dev,
	                                 .inode = elf.status.st_ino};
	if (!sg_linkage_read(&object->linkage, &elf, error)) {
		free_object(object);
		return NULL;
	}
	if (!closure->search)
		closure->search = sg_search_make(&closure->root, elf.header.e_ident[EI_CLASS],
		                                 elf.header.e_machine, object->linkage.interpreter);
	SG_APPEND(&closure->objects, object);
	return object;
}

static struct sg_problem *add_problem(struct sg_closure *closure, enum sg_problem_kind kind,
                                      const struct sg_elf_object *needed_by, const char *name)
{
	struct sg_problem problem = {kind, needed_by, sg_or_die(strdup(name)), NULL, {""}};

	SG_APPEND(&closure->problems, problem);
	return &closure->problems.at[closure->problems.count - 1];
}

static void report_library(struct sg_closure *closure, const char *name,
                           const struct sg_elf_object *caller, const struct sg_candidates *found)
{
	const struct sg_candidate *broken = sg_candidates_pick(found);
	struct sg_error *message =
		&add_problem(closure, broken ? SG_BROKEN_LIBRARY : SG_MISSING_LIBRARY, caller, name)
			 ->message;

	if (broken)
		sg_error_set(message, "cannot be loaded: %s is %s", broken->path,
		             broken->flaw.text);
	else if (found->count)
		sg_error_set(message, "is not found; the loader skips %s: %s", found->at->path,
		             found->at->flaw.text);
	else
		sg_error_set(message, "is not found");
	if (caller)
		sg_error_prefix(message, "%s needs %s, which ", caller->path, name);
	else
		sg_error_prefix(message, "%s ", name);
}

static const struct sg_elf_object *find_loaded(const struct sg_closure *closure, const char *name)
{
	for (size_t i = 0; i < closure->objects.count; i++) {
		const struct sg_elf_object *object = closure->objects.at[i];
		const char *soname = object->linkage.soname;

		if ((soname && strcmp(soname, name) == 0) || sg_strings_have(&object->names, name))
			return object;
	}
	return NULL;
}

static const struct sg_elf_object *load(struct sg_closure *closure, const char *name,
                                        const struct sg_elf_object *caller)
{
	const struct sg_elf_object *loaded = find_loaded(closure, name);

	if (loaded)
		return loaded;

	SG_AUTO_CANDIDATES struct sg_candidates found = sg_search_run(closure, name, caller, false);
	struct sg_candidate *pick = (struct sg_candidate *)sg_candidates_pick(&found);
	struct sg_elf_object *object = NULL;

	if (pick && pick->fitness == SG_FIT)
		object = add_object(closure, pick, caller, &pick->flaw);
	if (object)
		sg_strings_add(&object->names, "%s", name);
	else
		report_library(closure, name, caller, &found);
	return object;
}

/* The loader only warns about a weak version, and about a library that has no versions at all. */
static void check_version(struct sg_closure *closure, const struct sg_elf_object *object,
                          const struct sg_version_need *need)
{
	const struct sg_elf_object *library = find_loaded(closure, need->library);

	if (!library || need->is_weak || !library->linkage.versions.count ||
	    sg_strings_have(&library->linkage.versions, need->version))
		return;

	struct sg_problem *problem =
		add_problem(closure, SG_MISSING_VERSION, object, need->version);
	const char *newest = sg_linkage_newest(&library->linkage, need->version);

	problem->lacking = library;
	sg_error_set(&problem->message, "%s needs %s, which %s lacks%s%s", object->path,
	             need->version, library->path, newest ? "; its newest is " : "", newest ?: "");
}

/* Loads what the objects from `first` on need, breadth first as the loader does. */
static void load_needs(struct sg_closure *closure, size_t first)
{
	for (size_t i = first; i < closure->objects.count; i++)
		SG_EACH(name, &closure->objects.at[i]->linkage.needed)
			load(closure, *name, closure->objects.at[i]);
	for (size_t i = first; i < closure->objects.count; i++)
		SG_EACH(need, &closure->objects.at[i]->linkage.version_needs)
			check_version(closure, closure->objects.at[i], need);
}

bool sg_closure_start(struct sg_closure *closure, const char *path, struct sg_error *error)
{
	struct sg_place place;

	if (!sg_root_resolve(&closure->root, path, &place))
		return SG_FAIL(error, "%s: %s", path, strerror(errno));

	struct sg_candidate file = {.path = (char *)path, .host_path = place.host};
	struct sg_elf_object *program = add_object(closure, &file, closure->opener.program, error);

	if (!program)
		return SG_FAIL_IN(error, "%s: ", path);
	closure->program = program;

	const char *interpreter = program->linkage.interpreter;

	if (interpreter) { /* a program's origin has its links resolved, and a library's has not */
		free(program->origin);
		program->origin = directory_of(place.inside);
	}
	if (interpreter && !sg_root_resolve(&closure->root, interpreter, &place))
		report_library(closure, interpreter, program, &(struct sg_candidates){0});
	load_needs(closure, 0);
	return true;
}

static void assume_program(struct sg_closure *closure)
{
	if (!closure->search)
		closure->search = sg_search_make(&closure->root, ELFCLASS64, EM_X86_64, NULL);
}

const struct sg_elf_object *sg_closure_dlopen(struct sg_closure *closure, const char *name,
                                              const struct sg_elf_object *caller)
{
	size_t first = closure->objects.count;

	assume_program(closure);

	const struct sg_elf_object *object = load(closure, name, caller ?: closure->program);

	load_needs(closure, first);
	return object;
}

struct sg_candidates sg_closure_candidates(struct sg_closure *closure, const char *name)
{
	assume_program(closure);
	return sg_search_run(closure, name, closure->program, true);
}

void sg_closure_free(struct sg_closure *closure)
{
	for (size_t i = 0; i < closure->objects.count; i++)
		free_object(closure->objects.at[i]);
	for (size_t i = 0; i < closure->problems.count; i++)
		free(closure->problems.at[i].name);
	free(closure->objects.at);
	free(closure->problems.at);
	sg_search_free(closure->search);
	*closure =
		(struct sg_closure){.root = closure->root, .library_path = closure->library_path};
}
