#include "slurm/conf_file.h"

#include <unistd.h>

#include "core/base/array.h"
#include "core/base/plain_text.h"
#include "util/cli.h"

#define DEEPEST_INCLUDE 16
#define BLANKS " \t\v\f"
#define KEY_LETTERS "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789_."

/* ---- Lines ---- */

/* Drops the comment and the escapes. Returns whether a last backslash joins the next line on. */
static bool add_unescaped(struct sg_buffer *joined, const char *part)
{
	for (;; part += 2) {
		int plain = (int)strcspn(part, "\\#");

		sg_buffer_add(joined, "%.*s", plain, part);
		part += plain;
		if (*part != '\\')
			return false;

		const char *next = part + 1 + strspn(part + 1, BLANKS);

		if (!*next || (*next == '#' && next > part + 1))
			return true;
		sg_buffer_add(joined, "%c", part[1]);
	}
}

/* The next line and those that continue it, for the caller to free. Counts them in `number`. */
static char *next_line(char **text, int *number)
{
	struct sg_buffer joined = {0};

	do
		++*number;
	while (add_unescaped(&joined, sg_strsep(text, "\n")) && *text);
	return sg_or_die(sg_buffer_take(&joined));
}

/* Blanks may surround "=", and a value may be quoted. Returns what follows the pair, or NULL. */
static char *cut_pair(char *text, struct sg_slurm_pair *pair)
{
	char *key_end = text + strspn(text, KEY_LETTERS);
	char *value = key_end + strspn(key_end, BLANKS);

	if (key_end == text || *value != '=')
		return NULL;
	value += 1 + strspn(value + 1, BLANKS);

	char *quote = *value == '"' ? strchr(value + 1, '"') : NULL;
	char *end = quote ?: value + strcspn(value, BLANKS);
	char *rest = end + (*end != '\0');

	*key_end = *end = '\0';
	*pair = (struct sg_slurm_pair){text, quote ? value + 1 : value};
	return rest + strspn(rest, BLANKS);
}

static void add_line(struct sg_slurm_file *file, const char *text, const char *path, int number)
{
	struct sg_slurm_line line = {
		.text = sg_text("%s", text), .path = sg_text("%s", path), .number = number};
	struct sg_slurm_pair pair;
	char *rest = line.text;

	for (char *next; (next = cut_pair(rest, &pair)); rest = next) {
		line.pairs = sg_or_die(sg_array_grow(line.pairs, line.count, sizeof pair));
		line.pairs[line.count++] = pair;
	}
	line.rest = rest;
	file->lines = sg_or_die(sg_array_grow(file->lines, file->count, sizeof line));
	file->lines[file->count++] = line;
}

const char *sg_slurm_line_starts(const struct sg_slurm_line *line, const char *key)
{
	return line->count && sg_same_word(line->pairs[0].key, key) ? line->pairs[0].value : NULL;
}

const char *sg_slurm_line_value(const struct sg_slurm_line *line, const char *key)
{
	for (int i = line->count - 1; i >= 0; i--)
		if (sg_same_word(line->pairs[i].key, key))
			return line->pairs[i].value;
	return NULL;
}

/* ---- Files ---- */

static bool read_file(struct sg_slurm_file *file, const char *path, int depth,
                      struct sg_error *error);

const char *sg_slurm_file_value(const struct sg_slurm_file *file, const char *key)
{
	const char *value = NULL;

	SG_EACH_SLURM_LINE(line, file)
		value = sg_slurm_line_starts(line, key) ?: value;
	return value;
}

/* A relative name starts from the first file's directory, also in a file that was included. */
char *sg_slurm_file_locate(const struct sg_slurm_file *file, const char *name)
{
	return sg_text("%s%s", *name == '/' ? "" : file->directory, name);
}

/* %c is the cluster's name in lower case. The caller frees the result. */
static char *put_cluster_name(const char *name, const char *cluster)
{
	struct sg_buffer result = {0};

	for (const char *mark; (mark = strstr(name, "%c")); name = mark + strlen("%c")) {
		sg_buffer_add(&result, "%.*s", (int)(mark - name), name);
		for (const char *letter = cluster; *letter && result.length < PATH_MAX; letter++)
			sg_buffer_add(&result, "%c", sg_lower(*letter));
	}
	sg_buffer_add(&result, "%s", name);
	return sg_or_die(sg_buffer_take(&result));
}

static bool include(struct sg_slurm_file *file, const char *name, int depth, struct sg_error *error)
{
	const char *cluster = strstr(name, "%c") ? sg_slurm_file_value(file, "ClusterName") : "";

	if (!cluster)
		return SG_FAIL(error, "Slurm fills in %%c only in slurm.conf, below ClusterName");
	if (strchr(name, '*'))
		return file->skips_globs ||
		       SG_FAIL(error, "Slurm takes no pattern in an Include; name each file");
	if (depth == DEEPEST_INCLUDE)
		return SG_FAIL(error, "files include each other");

	SG_AUTO_FREE char *filled = put_cluster_name(name, cluster);
	SG_AUTO_FREE char *path = sg_slurm_file_locate(file, filled);

	return read_file(file, path, depth + 1, error);
}

static bool parse(struct sg_slurm_file *file, char *text, const char *path, int depth,
                  struct sg_error *error)
{
	for (int last = 0; text;) {
		int number = last + 1;
		SG_AUTO_FREE char *joined = next_line(&text, &last);
		char *line = sg_trim(joined);
		char *name = (char *)sg_skip_prefix_any_case(line, "Include");

		if (name && sg_is_space(*name)) {
			/*
			 * The way down a circle of files would crowd the cause out of the message.
			 */
			if (!include(file, sg_trim(name), depth, error))
				return depth < 3 && SG_FAIL_IN(error, "%s:%d: ", path, number);
		} else if (*line) {
			add_line(file, line, path, number);
		}
	}
	return true;
}

static bool read_file(struct sg_slurm_file *file, const char *path, int depth,
                      struct sg_error *error)
{
	struct stat status;
	size_t size;
	SG_AUTO_FREE char *bytes = sg_read_file(path, &size);

	if (!bytes)
		return SG_FAIL(error, "cannot read %s: %s", path, strerror(errno));
	if (stat(path, &status) == 0 && !(status.st_mode & S_IROTH))
		SG_COPY(file->closed_path, path);

	SG_AUTO_FREE char *text = sg_plain_text(path, bytes, size, error);

	return text ? parse(file, text, path, depth, error) : SG_FAIL_IN(error, "%s: ", path);
}

static void start_at(struct sg_slurm_file *file, const char *path)
{
	const char *slash = strrchr(path, '/');

	SG_FORMAT(file->directory, "%.*s", slash ? (int)(slash + 1 - path) : 0, path);
}

bool sg_slurm_file_read(struct sg_slurm_file *file, const char *path, struct sg_error *error)
{
	start_at(file, path);
	return read_file(file, path, 0, error);
}

bool sg_slurm_file_parse(struct sg_slurm_file *file, char *text, const char *path,
                         struct sg_error *error)
{
	start_at(file, path);
	return parse(file, text, path, 0, error);
}

void sg_slurm_file_free(struct sg_slurm_file *file)
{
	SG_EACH_SLURM_LINE(line, file) {
		free(line->pairs);
		free(line->path);
		free(line->text);
	}
	free(file->lines);
}

/* ---- This node's slurm.conf ---- */

static bool may_exist(const char *path)
{
	return access(path, F_OK) == 0 || errno != ENOENT;
}

bool sg_slurm_conf_path(char path[PATH_MAX])
{
	/* A slurmd that has fetched its files uses those, even if an old one lies in /etc. */
	static const char *const places[] = {"/run/slurm/conf/slurm.conf", "/etc/slurm/slurm.conf",
	                                     "/usr/local/etc/slurm.conf"};
	const char *found = sg_env_setting(environ, "SLURM_CONF");

	for (size_t i = 0; i < SG_COUNT(places) && !found; i++)
		found = may_exist(places[i]) ? places[i] : NULL;
	sg_copy(path, PATH_MAX, found ?: "/etc/slurm/slurm.conf");
	return may_exist(path);
}

char *sg_slurm_conf_value(const char *key, struct sg_error *error)
{
	SG_AUTO_SLURM_FILE struct sg_slurm_file file = {0};
	char path[PATH_MAX];

	if (sg_slurm_conf_path(path) && !sg_slurm_file_read(&file, path, error))
		return NULL;
	return sg_text("%s", sg_slurm_file_value(&file, key) ?: "");
}
