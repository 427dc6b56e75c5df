/* What pip and conda record of the packages in a tree: their names, needs and files. */
#pragma once

#include "package/tree.h"

/* Fills in `packages` from `records`, and gives each file its package. */
void sg_packages_read(struct sg_tree *tree);
void sg_packages_free(struct sg_tree *tree);

/* By an entry of `needs`. NULL if it is not in the tree. */
const struct sg_package *sg_package_find(const struct sg_tree *tree, const char *need);

/* Whether `user` needs `used`, through any chain of the tree's packages. */
bool sg_package_needs(const struct sg_tree *tree, const struct sg_package *user,
                      const struct sg_package *used);

/* Whether some other package cannot be installed without it. */
bool sg_package_is_dependency(const struct sg_tree *tree, const struct sg_package *package);

/* A regular file's text for the caller to free, or NULL. */
char *sg_record_read(const char *path);
