#include "core/base/ini.h"

#include <errno.h>
#include <stdint.h>
#include <string.h>

#include "core/base/choices.h"
#include "core/base/plain_text.h"
#include "core/base/system.h"
#include "core/base/text.h"

#define VERSION_KEY 0
#define LONGEST_WRONG_LINE 1024

struct ini_reader {
	const struct sg_ini_format *format;
	void *context;
	const char *path;
	int line, kind;
	uint32_t keys_seen;
	struct sg_error *error;
};

/* Removes the comment and the quotation marks, in place. */
static bool strip(char *line, struct sg_error *error)
{
	char quote = '\0', previous = ' ', *to = line;

	for (const char *from = line; *from; previous = *from++) {
		if (!quote && (*from == '#' || (*from == ';' && sg_is_space(previous))))
			break;
		if (quote && *from == quote)
			quote = '\0';
		else if (!quote && (*from == '"' || *from == '\''))
			quote = *from;
		else
			*to++ = *from;
	}
	*to = '\0';
	return !quote || SG_FAIL(error, "the quotation mark %c is never closed", quote);
}

static bool read_heading(struct ini_reader *reader, char *line)
{
	size_t length = strlen(line);

	if (line[length - 1] != ']')
		return SG_FAIL(reader->error, "a heading must end in ']', as in [%s NAME]",
		               reader->format->kinds[0]);
	line[length - 1] = '\0';

	char *name = sg_trim(line + 1);
	const char *kind = sg_strsep(&name, " \t");

	reader->kind = sg_choose("heading", kind, reader->format->kinds, reader->error);
	reader->keys_seen = 0;
	if (reader->kind < 0)
		return false;
	if (!name)
		return SG_FAIL(reader->error, "this heading needs a name, as in [%s NAME]", kind);
	return reader->format->on_heading(reader->context, reader->kind, sg_trim(name),
	                                  reader->line, reader->error);
}

static bool read_version(const struct ini_reader *reader, const char *value)
{
	int version, newest = reader->format->version;

	if (!sg_parse_int(value, &version) || version < 1)
		return SG_FAIL(reader->error, "'%.64s' is not a version; write version = %d", value,
		               newest);
	return version <= newest ||
	       SG_FAIL(reader->error,
	               "this file is version %d, and this slotgpu reads up to %d; upgrade slotgpu",
	               version, newest);
}

static bool is_listed(const char *word, const char *const *words)
{
	for (; *words; words++)
		if (sg_same_word(word, *words))
			return true;
	return false;
}

static int choose_key(const struct ini_reader *reader, char *word)
{
	const struct sg_ini_format *format = reader->format;
	bool at_top = reader->kind == SG_INI_TOP;
	const char *const *keys = at_top ? format->top_keys : format->kind_keys[reader->kind];

	for (char *dash = word; (dash = strchr(dash, '-'));)
		*dash = '_';

	int key = sg_choose("key", word, keys, reader->error);

	if (key >= 0)
		return key;
	if (is_listed(word, format->top_keys))
		sg_error_set(reader->error, "'%s' belongs above the first heading", word);
	for (int kind = 0; at_top && format->kinds[kind]; kind++) {
		if (is_listed(word, format->kind_keys[kind])) {
			sg_error_set(reader->error, "'%s' belongs under a heading [%s NAME]", word,
			             format->kinds[kind]);
			break;
		}
	}
	return key;
}

static bool read_setting(struct ini_reader *reader, char *line)
{
	char *value = line;
	char *word = sg_trim(sg_strsep(&value, "="));

	if (!value || !*word)
		return SG_FAIL(reader->error, "expected 'key = value' or a [heading], not '%.64s'",
		               value ? "=" : word);

	int key = choose_key(reader, word);

	if (key < 0)
		return false;
	if (reader->keys_seen & 1u << key)
		return SG_FAIL(reader->error, "'%s' is set twice; remove one", word);
	reader->keys_seen |= 1u << key;

	value = sg_trim(value);
	if (!*value)
		return SG_FAIL(reader->error, "'%s' has no value", word);
	if (reader->kind == SG_INI_TOP && key == VERSION_KEY)
		return read_version(reader, value);
	return reader->format->on_value(reader->context, reader->kind, key, value, reader->line,
	                                reader->error);
}

static bool read_line(struct ini_reader *reader, char *line)
{
	if (!strip(line, reader->error))
		return false;
	if (line[sg_utf8_length(line)]) /* what a comment holds does not matter */
		return sg_fail_encoding(reader->path, "WINDOWS-1252", reader->error);
	line = sg_trim(line);
	if (!*line)
		return true;
	return *line == '[' ? read_heading(reader, line) : read_setting(reader, line);
}

static void pass_on_mistake(struct ini_reader *reader, char *line)
{
	struct sg_error unused;

	strip(line, &unused);
	line = sg_trim(line);

	bool is_heading = *line == '[' || (strchr(line, ']') && !strchr(line, '='));

	if (is_heading) {
		reader->kind = 0;
		reader->keys_seen = 0;
	}
	reader->format->on_mistake(reader->context, line, is_heading);
}

static bool read_lines(struct ini_reader reader, char *text)
{
	struct sg_error later_error;
	char as_written[LONGEST_WRONG_LINE];

	for (char *line; (line = sg_strsep(&text, "\n"));) {
		reader.line++;
		SG_COPY(as_written, line);
		if (read_line(&reader, line))
			continue;
		sg_error_prefix(reader.error, "%s:%d: ", reader.path, reader.line);
		if (!reader.format->on_mistake)
			return false;
		reader.error = &later_error;
		pass_on_mistake(&reader, as_written);
	}
	return reader.error != &later_error;
}

/* The ASCII in a file that is UTF-16, or that has stray zeros, still tells what it asks for. */
static void read_ascii(struct ini_reader reader, char *bytes, size_t size)
{
	struct sg_error unused;
	char *end = bytes;

	for (size_t i = 0; i < size; i++)
		if ((signed char)bytes[i] > 0)
			*end++ = bytes[i];
	*end = '\0';
	reader.error = &unused;
	read_lines(reader, bytes);
}

bool sg_ini_load(const struct sg_ini_format *format, void *context, const char *path, bool *exists,
                 struct sg_error *error)
{
	size_t size;
	SG_AUTO_FREE char *bytes = sg_read_file(path, &size);

	*exists = bytes || errno != ENOENT;
	if (!bytes && errno == EFBIG)
		return SG_FAIL(error, "%s is too large: it must be under 16 MiB", path);
	if (!bytes)
		return !*exists || SG_FAIL(error, "cannot read %s: %s", path, strerror(errno));

	struct ini_reader reader = {format, context, path, .kind = SG_INI_TOP, .error = error};
	SG_AUTO_FREE char *text = sg_plain_text(path, bytes, size, error);

	if (!text && format->on_mistake)
		read_ascii(reader, bytes, size);
	return text ? read_lines(reader, text) : SG_FAIL_IN(error, "%s: ", path);
}
