#include "package/packages.h"

#include <jansson.h>
#include <stdlib.h>

#include "inspect/apis.h"
#include "util/json.h"

#define NAME_LETTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-_."

char *sg_record_read(const char *path)
{
	return sg_root_read(&(struct sg_root){0}, path, NULL);
}

/* As PEP 503 compares names. */
static char *normal_name(const char *text, size_t length)
{
	char *name = sg_or_die(strndup(text, length));

	for (char *letter = name; *letter; letter++)
		*letter = (char)(strchr("_.", *letter) ? '-' : sg_lower(*letter));
	return name;
}

const struct sg_package *sg_package_find(const struct sg_tree *tree, const char *need)
{
	SG_EACH(package, &tree->packages) {
		const char *rest = sg_skip_prefix(need, (*package)->name);

		if (rest && (!*rest || *rest == '['))
			return *package;
	}
	return NULL;
}

static struct sg_package *package_named(struct sg_tree *tree, const char *text, size_t length)
{
	SG_AUTO_FREE char *name = normal_name(text, length);
	struct sg_package *package = (struct sg_package *)sg_package_find(tree, name);

	if (!package) {
		package = sg_or_die(calloc(1, sizeof *package));
		package->name = sg_text("%s", name);
		SG_APPEND(&tree->packages, package);
	}
	return package;
}

/* Such as: cuda-toolkit[cublas,cudart]==13.0; sys_platform == "linux" and extra == "cuda" */
static void add_need(struct sg_package *package, const char *text)
{
	size_t length = strspn(text, NAME_LETTERS);

	if (text[length] == '[')
		length += strcspn(text + length, "]") + !!strchr(text + length, ']');

	SG_AUTO_FREE char *name = normal_name(text, length);
	bool is_extra = strstr(strchr(text, ';') ?: "", "extra");

	if (length)
		sg_strings_add(is_extra ? &package->extra_needs : &package->needs, "%s", name);
}

static int compare_with_path(const void *path, const void *file)
{
	return strcmp(path, ((const struct sg_tree_file *)file)->path);
}

/* The name is relative to the first `length` bytes of `base`, and may start with "../". */
static void claim(struct sg_tree *tree, const struct sg_package *package, const char *base,
                  size_t length, const char *name)
{
	for (const char *slash; sg_skip_prefix(name, "../") && (slash = memrchr(base, '/', length));
	     name += strlen("../"))
		length = slash - base;

	SG_AUTO_FREE char *path = sg_text("%.*s/%s", (int)length, base, name);
	struct sg_tree_file *file = tree->files.count
	                                    ? bsearch(path, tree->files.at, tree->files.count,
	                                              sizeof *file, compare_with_path)
	                                    : NULL;

	if (file && !file->package)
		file->package = package;
}

/* The headers end at the first empty line. */
static void read_metadata(struct sg_package *package, const char *directory)
{
	SG_AUTO_FREE char *path = sg_text("%s/METADATA", directory);
	SG_AUTO_FREE char *text = sg_record_read(path);

	for (const char *line = text ?: ""; *line && !strchr("\r\n", *line);) {
		SG_AUTO_FREE char *header = sg_or_die(strndup(line, strcspn(line, "\r\n")));
		const char *need = sg_skip_prefix_any_case(header, "Requires-Dist:");

		if (need)
			add_need(package, need + strspn(need, " \t"));
		line += strlen(header);
		line = sg_skip_prefix(line, "\r\n") ?: line + !!*line;
	}
}

/* The directory is NAME-VERSION.dist-info. A line of its RECORD is PATH,HASH,SIZE. */
static void read_pip_record(struct sg_tree *tree, const char *directory)
{
	const char *name = basename(directory);
	struct sg_package *package = package_named(tree, name, strcspn(name, "-"));
	SG_AUTO_FREE char *path = sg_text("%s/RECORD", directory);
	SG_AUTO_FREE char *text = sg_record_read(path);

	read_metadata(package, directory);
	SG_EACH_PART(line, text ?: "", "\r\n") {
		char *file = line + (*line == '"');

		file[strcspn(file, *line == '"' ? "\"" : ",")] = '\0';
		claim(tree, package, directory, name - 1 - directory, file);
	}
}

static void read_conda_record(struct sg_tree *tree, const char *path)
{
	json_auto_t *record = json_load_file(path, 0, NULL);
	const char *name = sg_json_member_text(record, "name");
	json_t *item;
	size_t i;

	if (!*name) {
		sg_strings_add(&tree->unread,
		               "%s was not read: it is damaged, or no record of conda's", path);
		return;
	}

	struct sg_package *package = package_named(tree, name, strlen(name));

	json_array_foreach(json_object_get(record, "depends"), i, item)
		add_need(package, json_string_value(item) ?: "");
	json_array_foreach(json_object_get(record, "files"), i, item)
		claim(tree, package, tree->root, strlen(tree->root), json_string_value(item) ?: "");
}

/* That of a wheel, or of a directory into which one was unpacked. Else NULL. */
static const struct sg_package *lone_package(struct sg_tree *tree)
{
	if (tree->is_wheel)
		return tree->packages.count ? tree->packages.at[0]
		                            : package_named(tree, "wheel", strlen("wheel"));
	if (tree->is_installed || tree->packages.count != 1)
		return NULL;
	return strchr(tree->records.at[0] + strlen(tree->root) + 1, '/') ? NULL
	                                                                 : tree->packages.at[0];
}

/* A file that no record names is a lone wheel's, or goes by its folder, or else is loose. */
void sg_packages_read(struct sg_tree *tree)
{
	SG_EACH(path, &tree->records)
		if (sg_name_matches(*path, "*.dist-info"))
			read_pip_record(tree, *path);
	SG_EACH(path, &tree->records)
		if (sg_name_matches(*path, "*.json"))
			read_conda_record(tree, *path);

	const struct sg_package *lone = lone_package(tree);

	SG_EACH(file, &tree->files) {
		const char *folder = sg_below_site(file->path) ?: "";

		if (!file->package)
			file->package = lone ?: package_named(tree, folder, strcspn(folder, "/."));
	}
}

void sg_packages_free(struct sg_tree *tree)
{
	SG_EACH(package, &tree->packages) {
		free((*package)->name);
		sg_strings_free(&(*package)->needs);
		sg_strings_free(&(*package)->extra_needs);
		free(*package);
	}
	free(tree->packages.at);
}

static void add_names(struct sg_strings *names, const struct sg_strings *more)
{
	SG_EACH(name, more)
		sg_strings_add(names, "%s", *name);
}

bool sg_package_needs(const struct sg_tree *tree, const struct sg_package *user,
                      const struct sg_package *used)
{
	SG_AUTO_STRINGS struct sg_strings names = {0};

	sg_strings_add(&names, "%s", user->name);
	for (size_t i = 0; i < names.count; i++) {
		const struct sg_package *package = sg_package_find(tree, names.at[i]);

		if (package == used)
			return true;
		if (package)
			add_names(&names, &package->needs);
		if (package && (!i || strchr(names.at[i], '[')))
			add_names(&names, &package->extra_needs);
	}
	return false;
}

bool sg_package_is_dependency(const struct sg_tree *tree, const struct sg_package *package)
{
	SG_EACH(user, &tree->packages)
		SG_EACH(need, &(*user)->needs)
			if (*user != package && sg_skip_prefix(*need, package->name) &&
			    sg_package_find(tree, *need) == package)
				return true;
	return false;
}
