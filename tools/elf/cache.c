#include "elf/cache.h"

#include <dirent.h>
#include <fnmatch.h>
#include <libgen.h>
#include <stdlib.h>
#include <string.h>

#include "core/base/system.h"
#include "core/base/text.h"

#define MOST_CONFIGURATION_FILES 256

/* Entries start with three words: flags, and the offsets of the soname and of the path. */
struct cache_format {
	const char *magic;
	size_t count_at, entries_at, entry_size;
};

/* Up to glibc 2.31, a cache has the old table and then the new one. */
static const struct cache_format old_format = {"ld.so-1.7.0", 12, 16, 12};
static const struct cache_format new_format = {"glibc-ld.so.cache1.1", 20, 48, 24};

static size_t word_at(const char *bytes)
{
	uint32_t word;

	memcpy(&word, bytes, sizeof word);
	return word;
}

/* Where the table ends, or 0 if there is no whole table of that format. */
static size_t table_end(const struct cache_format *format, const char *cache, size_t size)
{
	if (size < format->entries_at || !sg_skip_prefix(cache, format->magic))
		return 0;

	size_t end = format->entries_at + word_at(cache + format->count_at) * format->entry_size;

	return end <= size ? end : 0;
}

void sg_cache_look_up(const char *cache, size_t size, const char *soname, struct sg_strings *paths)
{
	size_t old_end = table_end(&old_format, cache, size);
	size_t start = sg_min(sg_round_up(old_end, 8), size);
	size_t end = table_end(&new_format, cache + start, size - start);
	const struct cache_format *format = end ? &new_format : &old_format;
	size_t strings = end ? start : old_end;
	const char *table = end ? cache + start : cache;

	for (size_t at = format->entries_at; at < (end ?: old_end); at += format->entry_size) {
		size_t name = strings + word_at(table + at + 4);
		size_t path = strings + word_at(table + at + 8);

		if (name < size && path < size && strcmp(cache + name, soname) == 0)
			sg_strings_add(paths, "%s", cache + path);
	}
}

struct configuration {
	const struct sg_root *root;
	struct sg_strings files, *directories;
};

static void read_configuration(struct configuration *configuration, const char *path);

static void include(struct configuration *configuration, const char *from, const char *pattern)
{
	char path[PATH_MAX], file[PATH_MAX];
	struct dirent **names;
	struct sg_place place;

	SG_COPY(file, from);
	SG_FORMAT(path, "%s/%s", pattern[0] == '/' ? "" : dirname(file), pattern);
	pattern = strrchr(path, '/') + 1;
	*strrchr(path, '/') = '\0';
	if (!sg_root_resolve(configuration->root, path, &place))
		return;

	int count = scandir(place.host, &names, NULL, alphasort);

	for (int i = 0; i < count; i++) {
		if (fnmatch(pattern, names[i]->d_name, FNM_PERIOD) == 0 &&
		    SG_FORMAT(file, "%s/%s", place.inside, names[i]->d_name))
			read_configuration(configuration, file);
		free(names[i]);
	}
	if (count >= 0)
		free(names);
}

static void read_configuration(struct configuration *configuration, const char *path)
{
	if (sg_strings_have(&configuration->files, path) ||
	    configuration->files.count == MOST_CONFIGURATION_FILES)
		return;
	sg_strings_add(&configuration->files, "%s", path);

	SG_AUTO_FREE char *text = sg_root_read(configuration->root, path, NULL);

	for (char *rest = text, *line; (line = sg_strsep(&rest, "\n"));) {
		line[strcspn(line, "#")] = '\0';
		line = sg_trim(line);
		if (line[0] == '/')
			sg_strings_add(configuration->directories, "%s", line);
		else if (strcmp(sg_strsep(&line, " \t"), "include") == 0)
			for (const char *pattern; (pattern = sg_strsep(&line, " \t"));)
				include(configuration, path, pattern);
	}
}

void sg_cache_configured(const struct sg_root *root, struct sg_strings *directories)
{
	struct configuration configuration = {root, {0}, directories};

	read_configuration(&configuration, "/etc/ld.so.conf");
	sg_strings_free(&configuration.files);
}
