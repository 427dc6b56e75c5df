/* What a package's Python sources say of one of its binaries. They are read as text, never run. */
#pragma once

#include "package/tree.h"

/* From the weakest to the strongest. */
enum sg_python_import {
	SG_NOT_IMPORTED,
	SG_MAY_BE_IMPORTED, /* only inside a function, an `if` or a `try`, or by a source that is */
	SG_IMPORTED,
};

/* Of an extension module. The package's tests do not count. */
enum sg_python_import sg_imports_find(const struct sg_tree *tree,
                                      const struct sg_tree_file *module);

/* Whether a source has the file's name in quotes, as one that gives it to ctypes does. */
bool sg_imports_name_file(const struct sg_tree *tree, const struct sg_tree_file *library);
