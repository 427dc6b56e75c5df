/* Findings about libraries that the loader could not load, here or inside an image. */
#pragma once

#include "diagnosis.h"
#include "elf/dependencies.h"
#include "query/runtime_query.h"

/* Where libraries are looked for. */
struct sg_loading {
	struct sg_root root;
	const char *library_path;
	const char *circumstance; /* such as "with --rocm, ", or "" */
};

/* The file that the loader would pick for a name, as a path on the host; or NULL. */
const char *sg_loading_pick(const struct sg_loading *loading, const char *name);

/* The same for the first of an API's names that has one. */
const char *sg_loading_pick_runtime(const struct sg_loading *loading, enum sg_api api);

/*
 * Simulates loading those of the API's libraries that are there. If that fails, it adds a finding
 * and returns true.
 */
bool sg_loading_check_runtime(struct sg_diagnosis *out, const struct sg_loading *loading,
                              enum sg_api api);

/* The same for one library, which is called `title`. Returns the finding, or NULL. */
json_t *sg_loading_check(struct sg_diagnosis *out, const struct sg_loading *loading,
                         const char *name, enum sg_weight weight, const char *title);

/* If the search path has the file's directory, adds the line that takes it out and is true. */
bool sg_fix_by_dropping_directory(json_t *finding, const struct sg_loading *loading,
                                  const char *file);

/* Adds the line that puts the directory first on the search path. */
void sg_fix_by_preferring(json_t *finding, const struct sg_loading *loading, const char *directory);

/* A directory off the search path in which vendors' packages have put the library, or NULL. */
const char *sg_loading_find_elsewhere(const struct sg_loading *loading, const char *name);
void sg_fix_by_adding_directory(json_t *finding, const struct sg_loading *loading,
                                const char *directory);

/* For this process. */
const struct sg_loading *sg_loading_here(void);
