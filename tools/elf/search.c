#include "elf/search.h"

#include <stdlib.h>
#include <string.h>

#include "core/base/system.h"
#include "core/base/text.h"
#include "elf/cache.h"
#include "elf/cpu.h"
#include "util/cli.h"

const char *const sg_reason_words[] = {"path",     "interpreter", "RPATH",      "LD_LIBRARY_PATH",
                                       "RUNPATH",  "ld.so.cache", "ld.so.conf", "default directory",
                                       "framework"};

struct loader_file {
	char *bytes;
	size_t size;
};

static bool mentions(const struct loader_file *loader, const char *text)
{
	return loader->bytes && memmem(loader->bytes, loader->size, text, strlen(text));
}

/* The default directories are compiled into the loader, and differ between distributions. */
static void find_default_directories(struct sg_search *search, const struct sg_root *root,
                                     const struct loader_file *loader)
{
	const char *machine =
		search->machine == EM_386 ? "i386" : sg_elf_machine_name(search->machine);
	char multiarch[64];
	struct sg_place place;

	SG_FORMAT(multiarch, "/usr/lib/%s-linux-gnu/", machine ?: "unknown");

	bool is_multiarch = loader->bytes ? mentions(loader, multiarch)
	                                  : sg_root_resolve(root, multiarch, &place);
	bool is_musl = strstr(search->interpreter, "ld-musl");

	if (is_multiarch)
		SG_FORMAT(search->lib, "lib/%s-linux-gnu", machine ?: "unknown");
	else if (search->class == ELFCLASS64)
		SG_COPY(search->lib, is_musl ? "lib" : "lib64");
	else
		SG_COPY(search->lib, mentions(loader, "/usr/lib32/") ? "lib32" : "lib");
	sg_strings_add(&search->defaults, "/%s", search->lib);
	if (is_musl)
		sg_strings_add(&search->defaults, "/usr/local/lib");
	sg_strings_add(&search->defaults, "/usr/%s", search->lib);
	if (is_multiarch) {
		sg_strings_add(&search->defaults, "/lib");
		sg_strings_add(&search->defaults, "/usr/lib");
	}
}

/* glibc-hwcaps came with glibc 2.33, and the older subdirectories went with 2.37. */
static void find_subdirectories(struct sg_search *search, const struct loader_file *loader)
{
	bool has_hwcaps = mentions(loader, "glibc-hwcaps");

	if (search->machine == EM_X86_64 && has_hwcaps)
		for (int level = sg_cpu_level(); level > 1; level--)
			sg_strings_add(&search->subdirectories, "glibc-hwcaps/x86-64-v%d/", level);
	if (search->machine == EM_X86_64 && (!has_hwcaps || mentions(loader, "Legacy HWCAP"))) {
		sg_strings_add(&search->subdirectories, "tls/x86_64/");
		sg_strings_add(&search->subdirectories, "tls/");
		sg_strings_add(&search->subdirectories, "x86_64/");
	}
	sg_strings_add(&search->subdirectories, "%s", "");
}

struct sg_search *sg_search_make(const struct sg_root *root, unsigned char class, unsigned machine,
                                 const char *interpreter)
{
	struct sg_search *search = sg_or_die(calloc(1, sizeof *search));
	struct loader_file loader = {0};

	if (!interpreter)
		interpreter = machine == EM_X86_64 ? "/lib64/ld-linux-x86-64.so.2" : "";
	search->class = class;
	search->machine = machine;
	search->interpreter = sg_or_die(strdup(interpreter));
	loader.bytes = sg_root_read(root, interpreter, &loader.size);
	find_default_directories(search, root, &loader);
	find_subdirectories(search, &loader);
	free(loader.bytes);
	search->cache = sg_root_read(root, "/etc/ld.so.cache", &search->cache_size);
	if (!search->cache && root->directory)
		sg_cache_configured(root, &search->configured);
	return search;
}

void sg_search_free(struct sg_search *search)
{
	if (!search)
		return;
	sg_strings_free(&search->subdirectories);
	sg_strings_free(&search->configured);
	sg_strings_free(&search->defaults);
	free(search->interpreter);
	free(search->cache);
	free(search);
}

struct library_lookup {
	const struct sg_closure *closure;
	const char *name;
	bool wants_all;
	struct sg_candidates found;
};

static enum sg_fitness fitness_of(const struct sg_search *search, const char *host_path,
                                  struct sg_error *flaw)
{
	SG_AUTO_ELF struct sg_elf elf;
	enum sg_elf_state state = sg_elf_open(&elf, host_path, flaw);
	unsigned char class = elf.header.e_ident[EI_CLASS];

	if (state == SG_ELF_UNREADABLE)
		return SG_FORBIDDEN;
	if (class && (class != search->class || elf.header.e_machine != search->machine)) {
		sg_error_set(flaw, "a %d-bit file for %s", class == ELFCLASS32 ? 32 : 64,
		             sg_elf_machine_name(elf.header.e_machine) ?: "another machine");
		return SG_FOREIGN;
	}
	if (state != SG_ELF_OPEN)
		return SG_BROKEN;
	if (elf.header.e_type == ET_DYN && sg_elf_segment(&elf, PT_DYNAMIC) &&
	    !(sg_elf_dynamic_value(&elf, DT_FLAGS_1) & DF_1_PIE))
		return SG_FIT;
	sg_error_set(flaw, "not a shared library");
	return SG_BROKEN;
}

static void try_file(struct library_lookup *lookup, const char *path, enum sg_reason reason)
{
	struct sg_candidate candidate = {.reason = reason};
	struct sg_place place;

	if ((!lookup->wants_all && sg_candidates_pick(&lookup->found)) ||
	    !sg_root_resolve(&lookup->closure->root, path, &place))
		return;
	SG_EACH(known, &lookup->found)
		if (strcmp(known->host_path, place.host) == 0)
			return;
	candidate.path = sg_or_die(strdup(path));
	candidate.host_path = sg_or_die(strdup(place.host));
	candidate.fitness = fitness_of(lookup->closure->search, place.host, &candidate.flaw);
	SG_APPEND(&lookup->found, candidate);
}

static void try_directory(struct library_lookup *lookup, const char *directory,
                          enum sg_reason reason)
{
	int length = (int)strlen(directory);
	char path[PATH_MAX];

	while (length && directory[length - 1] == '/')
		length--;
	SG_EACH(subdirectory, &lookup->closure->search->subdirectories)
		if (SG_FORMAT(path, "%.*s%s/%s%s", length, directory, *directory ? "" : ".",
		              *subdirectory, lookup->name))
			try_file(lookup, path, reason);
}

/* What follows $WORD or ${WORD} at the start of the text, or NULL. */
static const char *after_token(const char *text, const char *word)
{
	if (text[0] != '$')
		return NULL;

	bool has_braces = text[1] == '{';
	const char *rest = sg_skip_prefix(text + 1 + has_braces, word);

	if (!rest || has_braces)
		return rest ? sg_skip_prefix(rest, "}") : NULL;

	char next = sg_lower(*rest);

	return next == '_' || sg_is_digit(next) || (next >= 'a' && next <= 'z') ? NULL : rest;
}

static char *expand(const struct sg_search *search, const char *text,
                    const struct sg_elf_object *owner)
{
	const char *const tokens[][2] = {{"ORIGIN", owner ? owner->origin : NULL},
	                                 {"LIB", search->lib},
	                                 {"PLATFORM", sg_elf_machine_name(search->machine)}};
	struct sg_buffer buffer = {0};

	while (*text) {
		const char *rest = NULL;

		for (size_t i = 0; i < SG_COUNT(tokens) && !rest; i++)
			if (tokens[i][1] && (rest = after_token(text, tokens[i][0])))
				sg_buffer_add(&buffer, "%s", tokens[i][1]);
		if (!rest)
			sg_buffer_add(&buffer, "%c", *text);
		text = rest ?: text + 1;
	}
	return sg_or_die(sg_buffer_take(&buffer));
}

static void try_list(struct library_lookup *lookup, const char *list, enum sg_reason reason,
                     const struct sg_elf_object *owner)
{
	if (!list || !*list)
		return;
	SG_EACH_PART(entry, list, reason == SG_BY_LIBRARY_PATH ? ":;" : ":") {
		SG_AUTO_FREE char *directory = expand(lookup->closure->search, entry, owner);

		try_directory(lookup, directory, reason);
	}
}

/* A file's RUNPATH disables its own RPATH, and every RPATH in the search for its needs. */
static void try_rpaths(struct library_lookup *lookup, const struct sg_elf_object *caller)
{
	if (caller && caller->linkage.runpath)
		return;
	for (const struct sg_elf_object *owner = caller; owner; owner = owner->needed_by)
		if (!owner->linkage.runpath)
			try_list(lookup, owner->linkage.rpath, SG_BY_RPATH, owner);
}

static bool is_in_default(const struct sg_search *search, const char *path)
{
	for (size_t i = 0; i < search->defaults.count; i++)
		if (sg_skip_prefix(sg_skip_prefix(path, search->defaults.at[i]) ?: "", "/"))
			return true;
	return false;
}

static void try_cache(struct library_lookup *lookup, bool allows_defaults)
{
	const struct sg_search *search = lookup->closure->search;
	SG_AUTO_STRINGS struct sg_strings paths = {0};

	if (search->cache)
		sg_cache_look_up(search->cache, search->cache_size, lookup->name, &paths);
	for (size_t i = 0; i < search->subdirectories.count; i++) {
		const char *subdirectory = search->subdirectories.at[i];

		if (*subdirectory && !sg_skip_prefix(subdirectory, "glibc-hwcaps/"))
			continue;
		SG_EACH(path, &paths)
			if ((*subdirectory ? !!strstr(*path, subdirectory)
			                   : !strstr(*path, "/glibc-hwcaps/")) &&
			    (allows_defaults || !is_in_default(search, *path)))
				try_file(lookup, *path, SG_BY_CACHE);
	}
}

/* Returns whether the search goes on. */
static bool try_opener(struct library_lookup *lookup, bool is_last_resort)
{
	const struct sg_opener *opener = &lookup->closure->opener;

	if (!opener->find_loaded || sg_candidates_pick(&lookup->found))
		return true;

	const char *path = opener->find_loaded(opener->context, lookup->name, is_last_resort);

	if (path && *path)
		try_file(lookup, path, SG_BY_FRAMEWORK);
	return !path || *path;
}

struct sg_candidates sg_search_run(const struct sg_closure *closure, const char *name,
                                   const struct sg_elf_object *caller, bool wants_all)
{
	const struct sg_search *search = closure->search;
	struct library_lookup lookup = {closure, name, wants_all, {0}};
	bool allows_defaults = !caller || !(caller->linkage.flags_1 & DF_1_NODEFLIB);

	if (strchr(name, '/')) {
		SG_AUTO_FREE char *path = expand(search, name, caller);

		try_file(&lookup, path, SG_BY_PATH);
		return lookup.found;
	}
	if (strcmp(name, basename(search->interpreter)) == 0)
		try_file(&lookup, search->interpreter, SG_BY_INTERPRETER);
	try_rpaths(&lookup, caller);
	try_list(&lookup, closure->library_path, SG_BY_LIBRARY_PATH, closure->program);
	try_list(&lookup, caller ? caller->linkage.runpath : NULL, SG_BY_RUNPATH, caller);
	if (!try_opener(&lookup, false))
		return lookup.found;
	try_cache(&lookup, allows_defaults);
	for (size_t i = 0; i < search->configured.count; i++)
		try_directory(&lookup, search->configured.at[i], SG_BY_CONFIGURATION);
	for (size_t i = 0; i < search->defaults.count && allows_defaults; i++)
		try_directory(&lookup, search->defaults.at[i], SG_BY_DEFAULT);
	try_opener(&lookup, true);
	return lookup.found;
}

const struct sg_candidate *sg_candidates_pick(const struct sg_candidates *candidates)
{
	SG_EACH(candidate, candidates)
		if (candidate->fitness == SG_FIT || candidate->fitness == SG_BROKEN)
			return candidate;
	return NULL;
}

void sg_candidates_free(struct sg_candidates *candidates)
{
	SG_EACH(candidate, candidates) {
		free(candidate->path);
		free(candidate->host_path);
	}
	free(candidates->at);
	*candidates = (struct sg_candidates){0};
}
