#include "package/tree.h"

#include <fts.h>
#include <stdlib.h>
#include <unistd.h>

#include "inspect/apis.h"
#include "inspect/subject.h"
#include "package/packages.h"

const char *sg_below_site(const char *path)
{
	const char *found = NULL;

	for (const char *at = path; (at = strchr(at, '/')); at++)
		found = sg_skip_prefix(at, "/site-packages/") ?: sg_skip_prefix(at, "/dist-packages/") ?: found;
	return found;
}

bool sg_path_is_under(const char *path, const char *directory)
{
	const char *rest = sg_skip_prefix(path, directory);

	return rest && (!*rest || *rest == '/' || strcmp(directory, "/") == 0);
}

static bool has_entry(const char *directory, const char *name)
{
	SG_AUTO_FREE char *path = sg_text("%s/%s", directory, name);

	return access(path, F_OK) == 0;
}

static bool is_prefix(const char *directory)
{
	return has_entry(directory, "pyvenv.cfg") || has_entry(directory, "conda-meta");
}

/* Conda keeps its cache and other environments in its base. Only a linker reads the other two. */
static bool is_left_out(const FTSENT *directory)
{
	if (directory->fts_level == 1 && sg_name_matches(directory->fts_name, "pkgs envs")) {
		SG_AUTO_FREE char *parent = sg_or_die(strndup(
			directory->fts_path, directory->fts_pathlen - directory->fts_namelen));

		return has_entry(parent, "conda-meta");
	}
	return directory->fts_level &&
	       sg_name_matches(directory->fts_name, "__pycache__ .git stubs sysroot");
}

static void note_unread(struct sg_tree *tree, const char *path, const char *cause)
{
	sg_strings_add(&tree->unread, "%s was not read: %s", path, cause);
}

/* A linker script may be named as a library, but no module is anything but ELF. */
static bool is_binary(struct sg_tree *tree, struct sg_tree_file *file, const struct stat *status)
{
	const char *name = basename(file->path);
	bool is_library = sg_name_matches(name, "*.so *.so.[0-9]*");
	struct sg_linkage linkage;
	struct sg_error error;

	if (!status->st_size)
		return is_library;

	SG_AUTO_ELF struct sg_elf elf;
	enum sg_elf_state state = sg_elf_open(&elf, file->path, &error);

	if (state == SG_ELF_UNREADABLE)
		note_unread(tree, file->path, error.text);
	if (state == SG_ELF_DAMAGED)
		return is_library || status->st_mode & S_IXUSR || !strchr(name, '.');
	if (state != SG_ELF_OPEN)
		return state == SG_ELF_NOT_ELF && sg_is_extension_name(name);
	if ((elf.header.e_type != ET_DYN && elf.header.e_type != ET_EXEC) ||
	    elf.header.e_machine == EM_CUDA || elf.header.e_machine == EM_AMDGPU)
		return false;
	if (sg_linkage_read(&linkage, &elf, &error) && linkage.soname)
		file->soname = sg_text("%s", linkage.soname);
	sg_linkage_free(&linkage);
	return true;
}

static void add_file(struct sg_tree *tree, const char *path, const struct stat *status)
{
	const char *suffix = strrchr(basename(path), '.') ?: "";
	struct sg_tree_file file = {.path = (char *)path,
	                            .is_source = strcmp(suffix, ".py") == 0,
	                            .device = status->st_dev,
	                            .inode = status->st_ino};

	if (strcmp(suffix, ".json") == 0 &&
	    sg_skip_prefix(path + strlen(tree->root), "/conda-meta/"))
		sg_strings_add(&tree->records, "%s", path);
	if (file.is_source ||
	    (!sg_name_matches(suffix, ".h .pyc .pyi .debug") && is_binary(tree, &file, status))) {
		file.path = sg_text("%s", path);
		SG_APPEND(&tree->files, file);
	}
}

/* The walk comes to a target under the root by itself. */
static void add_link(struct sg_tree *tree, const char *path)
{
	SG_AUTO_FREE char *target = realpath(path, NULL);
	struct stat status;

	if (!target && sg_is_extension_name(basename(path)))
		add_file(tree, path, &(struct stat){0});
	if (!target || sg_path_is_under(target, tree->root) || stat(target, &status) != 0)
		return;
	if (S_ISREG(status.st_mode))
		add_file(tree, path, &status);
	else if (S_ISDIR(status.st_mode))
		note_unread(tree, path, "it is a link to a directory elsewhere; inspect that too");
}

/* A package's copies of other packages, deeper down, are its own files. */
static bool is_record(const FTSENT *directory)
{
	return sg_name_matches(directory->fts_name, "*.dist-info") &&
	       !strchr(sg_below_site(directory->fts_path) ?: "", '/');
}

static int by_path(const void *a, const void *b)
{
	return strcmp(((const struct sg_tree_file *)a)->path,
	              ((const struct sg_tree_file *)b)->path);
}

static void walk(struct sg_tree *tree)
{
	FTS *walker =
		sg_or_die(fts_open((char *[]){tree->root, NULL}, FTS_PHYSICAL | FTS_NOCHDIR, NULL));
	FTSENT *entry;

	while ((entry = fts_read(walker))) {
		if (entry->fts_info == FTS_D && is_left_out(entry))
			fts_set(walker, entry, FTS_SKIP);
		else if (entry->fts_info == FTS_D && is_record(entry))
			sg_strings_add(&tree->records, "%s", entry->fts_path);
		else if (entry->fts_info == FTS_F)
			add_file(tree, entry->fts_path, entry->fts_statp);
		else if (entry->fts_info == FTS_SL)
			add_link(tree, entry->fts_path);
		else if (entry->fts_info == FTS_DNR || entry->fts_info == FTS_NS ||
		         entry->fts_info == FTS_ERR)
			note_unread(tree, entry->fts_path, strerror(entry->fts_errno));
	}
	if (errno)
		note_unread(tree, tree->root, strerror(errno));
	fts_close(walker);
	SG_SORT(&tree->files, by_path);
	sg_packages_read(tree);
}

/* An environment keeps its packages in PREFIX/lib/pythonX.Y/site-packages. */
static char *find_root(const char *focus)
{
	SG_AUTO_FREE char *site = sg_text("%s/", focus);
	const char *below = sg_below_site(site);

	if (!below || is_prefix(focus))
		return sg_text("%s", focus);
	site[below - site - 1] = '\0';

	SG_AUTO_FREE char *prefix = sg_text("%s/../../..", site);

	return (is_prefix(prefix) ? realpath(prefix, NULL) : NULL) ?: sg_text("%s", site);
}

static bool includes_system_packages(const char *prefix)
{
	SG_AUTO_FREE char *path = sg_text("%s/pyvenv.cfg", prefix);
	SG_AUTO_FREE char *text = sg_record_read(path);

	SG_EACH_PART(line, text ?: "", "\r\n")
		if (sg_contains_word(line, "include-system-site-packages") &&
		    sg_contains_word(line, "true"))
			return true;
	return false;
}

/* A conda environment need not have Python, and a venv's is a link that a move may break. */
static void find_python(struct sg_tree *tree)
{
	SG_AUTO_FREE char *path = sg_text("%s/bin/python", tree->root);
	struct stat status;

	tree->python.library_path = getenv("LD_LIBRARY_PATH");
	if (lstat(path, &status) != 0)
		return;
	if (stat(path, &status) != 0) {
		sg_error_set(&tree->python_flaw, "%s is a link to a Python that is not here", path);
		return;
	}

	struct sg_error unused; /* it may be a script, and the walk finds a damaged program */

	if (sg_closure_start(&tree->python, path, &unused) && tree->python.problems.count)
		tree->python_flaw = tree->python.problems.at->message;
}

bool sg_tree_read(struct sg_tree *tree, const char *path, struct sg_error *error)
{
	*tree = (struct sg_tree){.focus = realpath(path, NULL)};
	if (!tree->focus || access(tree->focus, R_OK) != 0)
		return SG_FAIL(error, "%s", strerror(errno));
	tree->root = find_root(tree->focus);
	tree->is_environment = is_prefix(tree->root);
	tree->is_installed = tree->is_environment ||
	                     sg_name_matches(tree->root, "*/site-packages */dist-packages");
	tree->sees_other_packages = !tree->is_environment || includes_system_packages(tree->root);
	if (tree->is_environment)
		find_python(tree);
	walk(tree);
	return true;
}

void sg_tree_read_unpacked(struct sg_tree *tree, const char *prefix)
{
	*tree = (struct sg_tree){.root = sg_text("%s", prefix),
	                         .focus = sg_text("%s", prefix),
	                         .is_wheel = true,
	                         .sees_other_packages = true};
	walk(tree);
}

void sg_tree_free(struct sg_tree *tree)
{
	SG_EACH(file, &tree->files) {
		free(file->path);
		free(file->soname);
	}
	free(tree->files.at);
	sg_packages_free(tree);
	sg_strings_free(&tree->records);
	sg_strings_free(&tree->unread);
	sg_closure_free(&tree->python);
	free(tree->root);
	free(tree->focus);
}

/* What follows lib/pythonX.Y/site-packages/ at the start of the text, or all of the text. */
static const char *skip_site(const char *text)
{
	const char *python = sg_skip_prefix(text, "lib/python") ?: sg_skip_prefix(text, "lib64/python") ?: "";

	return sg_skip_prefix(python + strcspn(python, "/"), "/site-packages/") ?: text;
}

char *sg_tree_shorten(const struct sg_tree *tree, const char *text)
{
	SG_AUTO_FREE char *root = sg_text("%s/", tree->root);
	struct sg_buffer shorter = {0};

	for (const char *at; (at = strstr(text, root)); text = skip_site(at + strlen(root)))
		sg_buffer_add(&shorter, "%.*s", (int)(at - text), text);
	sg_buffer_add(&shorter, "%s", text);
	return sg_or_die(sg_buffer_take(&shorter));
}
