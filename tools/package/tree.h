/* The binaries and Python sources under a directory, and the packages that they belong to. */
#pragma once

#include "elf/dependencies.h"

struct sg_package {
	char *name;              /* in lower case, with '-' for '_' and '.'; "" for loose files */
	struct sg_strings needs; /* such names, each with the [extras] that it asks for */
	struct sg_strings extra_needs; /* those that only an extra of this package asks for */
};

struct sg_tree_file {
	char *path;   /* absolute */
	char *soname; /* or NULL */
	bool is_source;
	dev_t device;
	ino_t inode;
	const struct sg_package *package;
};

struct sg_tree {
	char *root; /* of the environment or the site-packages that holds `focus`, or `focus` itself
	             */
	char *focus; /* what was asked about, with its links resolved */
	bool is_wheel;
	bool is_environment;      /* `root` is a venv's or conda's prefix */
	bool is_installed;        /* it is that, or a site-packages */
	bool sees_other_packages; /* than those under `root` */
	struct {
		struct sg_tree_file *at; /* sorted by path */
		size_t count;
	} files;
	struct {
		struct sg_package **at;
		size_t count;
	} packages;
	struct sg_strings records; /* the paths of each NAME.dist-info and conda-meta/NAME.json */
	struct sg_strings unread;  /* sentences on what could not be looked at */
	struct sg_closure python;  /* an environment's interpreter, if it has one */
	struct sg_error python_flaw;
};

/* Reads the tree that holds a directory, or a file in site-packages. Free it whatever the result.
 */
bool sg_tree_read(struct sg_tree *tree, const char *path, struct sg_error *error);

/* The same for a wheel that was unpacked at `prefix`. */
void sg_tree_read_unpacked(struct sg_tree *tree, const char *prefix);
void sg_tree_free(struct sg_tree *tree);

#define SG_AUTO_TREE __attribute__((cleanup(sg_tree_free)))

/* What follows the last "/site-packages/" or "/dist-packages/" in the path, or NULL. */
const char *sg_below_site(const char *path);

bool sg_path_is_under(const char *path, const char *directory);

/* The text with the tree's paths made relative, for the caller to free. */
char *sg_tree_shorten(const struct sg_tree *tree, const char *text);
