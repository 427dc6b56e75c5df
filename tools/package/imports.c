#include "package/imports.h"

#include <ctype.h>
#include <stdlib.h>

#include "package/packages.h"

static char *read_source(const struct sg_tree *tree, const struct sg_tree_file *file,
                         const struct sg_package *package)
{
	const char *inside = sg_below_site(file->path) ?: file->path + strlen(tree->root);

	if (!file->is_source || file->package != package || strstr(inside, "/tests/") ||
	    strstr(inside, "/test/"))
		return NULL;
	return sg_record_read(file->path);
}

static bool is_in_name(char letter)
{
	return isalnum((unsigned char)letter) || letter == '_';
}

static bool has_name(const char *text, const char *name)
{
	for (const char *at = text; *name && (at = strstr(at, name)); at++)
		if ((at == text || !is_in_name(at[-1])) && !is_in_name(at[strlen(name)]))
			return true;
	return false;
}

/* The import that starts at `line`, which goes on to the ')' if it has a '('. */
static char *statement_at(const char *line)
{
	size_t length = strcspn(line, "(#\r\n");

	return sg_or_die(strndup(line, line[length] == '(' ? strcspn(line, ")") : length));
}

/* A statement must name the module's folder too, unless it is relative and lies in that folder. */
static enum sg_python_import find_in(const char *text, const char *name, const char *folder,
                                     bool is_inside)
{
	enum sg_python_import found = SG_NOT_IMPORTED;

	text = sg_skip_prefix(text, "\xef\xbb\xbf") ?: text;
	for (const char *line = text; *line; line += strcspn(line, "\r\n"), line += !!*line) {
		const char *start = line + strspn(line, " \t");

		if (!sg_skip_prefix(start, "import ") && !sg_skip_prefix(start, "from "))
			continue;

		SG_AUTO_FREE char *statement = statement_at(start);

		if (!has_name(statement, name) || !(has_name(statement, folder) ||
		                                    (is_inside && sg_skip_prefix(start, "from ."))))
			continue;
		if (start == line)
			return SG_IMPORTED;
		found = SG_MAY_BE_IMPORTED;
	}
	return found;
}

/* A source that is itself imported only on a condition passes that on. */
static enum sg_python_import find_imports(const struct sg_tree *tree,
                                          const struct sg_tree_file *module, int depth)
{
	SG_AUTO_FREE char *directory = sg_text("%s", module->path);
	char *name = strrchr(directory, '/');
	enum sg_python_import found = SG_NOT_IMPORTED;

	if (strcmp(name, "/__init__.py") == 0 && name > directory) {
		*name = '\0';
		name = strrchr(directory, '/');
	}
	if (sg_below_site(directory) == name + 1) /* the user imports it */
		return SG_IMPORTED;
	*name++ = '\0';
	name[strcspn(name, ".")] = '\0';
	SG_EACH(file, &tree->files) {
		SG_AUTO_FREE char *text = read_source(tree, file, module->package);
		enum sg_python_import here =
			text && strstr(text, name)
				? find_in(text, name, basename(directory),
		                          sg_path_is_under(file->path, directory))
				: SG_NOT_IMPORTED;

		if (here == SG_IMPORTED &&
		    (!depth || find_imports(tree, file, depth - 1) != SG_MAY_BE_IMPORTED))
			return SG_IMPORTED;
		if (here != SG_NOT_IMPORTED)
			found = SG_MAY_BE_IMPORTED;
	}
	return found;
}

enum sg_python_import sg_imports_find(const struct sg_tree *tree, const struct sg_tree_file *module)
{
	return find_imports(tree, module, 2);
}

bool sg_imports_name_file(const struct sg_tree *tree, const struct sg_tree_file *library)
{
	const char *name = basename(library->path);

	SG_EACH(file, &tree->files) {
		SG_AUTO_FREE char *text = read_source(tree, file, library->package);

		for (const char *at = text; at && (at = strstr(at, name)); at++)
			if (at > text && strchr("\"'/", at[-1]) &&
			    (at[strlen(name)] == '"' || at[strlen(name)] == '\''))
				return true;
	}
	return false;
}
