/*
 * The syntax that the map and the policy share: `[kind name]` headings and `key = value` lines,
 * read the same however an editor saved them.
 */
#pragma once

#include <stddef.h>

#include "core/base/error.h"

#define SG_INI_TOP (-1) /* the part before the first heading */

/* One file format. Lists of words end in NULL; a list holds at most 32. */
struct sg_ini_format {
	int version; /* the newest that this reader knows; a file without one is version 1 */
	const char *const *kinds;
	const char *const *top_keys;         /* the first must be "version" */
	const char *const *const *kind_keys; /* for each kind */

	/* `kind` and `key` are positions in the lists above. The reader adds the file and line. */
	bool (*on_heading)(void *context, int kind, char *name, int line, struct sg_error *error);
	bool (*on_value)(void *context, int kind, int key, char *value, int line,
	                 struct sg_error *error);

	/*
	 * If set, the reader goes on after a mistake, and fails with the first one at the end. It
	 * is given each wrong line without its comment. `is_heading` says that it was meant as one.
	 */
	void (*on_mistake)(void *context, char *text, bool is_heading);
};

/* A file that does not exist is no failure: `*exists` says so. */
bool sg_ini_load(const struct sg_ini_format *format, void *context, const char *path, bool *exists,
                 struct sg_error *error);
