/* The output of condor_gpu_discovery: flat or nested, quoted or as configuration. */
#include <stdlib.h>
#include <string.h>

#include "core/base/system.h"
#include "core/base/text.h"
#include "map/import.h"
#include "util/array.h"
#include "util/cli.h"

#define IDS "DetectedGPUs"

/* What follows `name =` at the start of the text, or NULL. */
static const char *value_of(const char *text, const char *name)
{
	const char *rest = sg_skip_prefix_any_case(text, name);

	rest = rest ? rest + strspn(rest, " \t") : NULL;
	return rest && *rest == '=' ? rest + strspn(rest, "= \t") : NULL;
}

static bool knows_line(const char *line)
{
	return value_of(line, IDS) != NULL;
}

/* In `LABEL=[ a=1; b=2; ]`, which may have been wrapped. */
static const char *find_nested(const char *ad, const char *name)
{
	const char *found = NULL;

	while (!found && ad && (*ad == '[' || *ad == ';')) {
		ad += 1 + strspn(ad + 1, " \t\n");
		found = value_of(ad, name);
		ad = strpbrk(ad, ";]");
	}
	return found;
}

/* Where each line of the text starts, sorted, so that a card's lines are together. */
struct lines {
	const char **at;
	size_t count;
};

static int compare_lines(const void *a, const void *b)
{
	return strncasecmp(*(const char *const *)a, *(const char *const *)b, SG_ID_SIZE);
}

static struct lines sort_lines(const char *text)
{
	struct lines lines = {0};

	for (const char *line = text; line; line = sg_next_line(line)) {
		line += strspn(line, " \t\n");
		SG_APPEND(&lines, line);
	}
	SG_SORT(&lines, compare_lines);
	return lines;
}

static size_t first_not_before(const struct lines *lines, const char *label)
{
	size_t first = 0;

	for (size_t end = lines->count; first < end;) {
		size_t middle = first + (end - first) / 2;

		if (compare_lines(&lines->at[middle], &label) < 0)
			first = middle + 1;
		else
			end = middle;
	}
	return first;
}

/* Writes "" if the card has no such property of its own. */
static void find_property(const struct lines *lines, const char *id, const char *name,
                          char value[SG_ID_SIZE])
{
	char label[SG_ID_SIZE];
	const char *found = NULL;

	SG_COPY(label, id);
	for (char *c = label; (c = strchr(c, '-'));)
		*c = '_';
	for (size_t i = first_not_before(lines, label); i < lines->count && !found; i++) {
		const char *rest = sg_skip_prefix_any_case(lines->at[i], label);

		if (!rest)
			break;
		found = value_of(rest, name) ?: find_nested(value_of(rest, ""), name);
	}
	sg_copy(value, SG_ID_SIZE, found ? found + (*found == '"') : "");
	value[strcspn(value, "\"; \t\n]")] = '\0';
}

/* Takes the most stable of the card's names. A MIG instance has its parent's address, if any. */
static bool share(struct sg_import *import, const struct lines *lines, const char *id,
                  struct sg_error *error)
{
	char uuid[SG_ID_SIZE], address[SG_ID_SIZE], other_name[SG_ID_SIZE], pci[SG_PCI_SIZE] = "";

	find_property(lines, id, "DeviceUuid", uuid);
	find_property(lines, id, "DevicePciBusId", address);
	if (sg_skip_prefix_any_case(uuid, "MIG-"))
		SG_COPY(other_name, uuid);
	else if (uuid[0] && !sg_skip_prefix_any_case(id, "MIG-"))
		SG_FORMAT(other_name, "GPU-%s", sg_skip_prefix_any_case(uuid, "GPU-") ?: uuid);
	else
		SG_COPY(other_name, id);

	bool is_by_address =
		sg_pci_parse(address, pci) && !sg_skip_prefix_any_case(other_name, "MIG-");

	if (!sg_import_share(import, is_by_address ? pci : other_name, error))
		return false;
	sg_import_describe(import, pci,
	                   sg_skip_prefix_any_case(other_name, "GPU-") ? other_name : "");
	return true;
}

static bool share_each(struct sg_import *import, char *ids, const char *text,
                       struct sg_error *error)
{
	struct lines lines = sort_lines(text);
	bool ok = true;

	for (const char *id; ok && (id = sg_strsep(&ids, ", \t\"'"));)
		ok = !*id || share(import, &lines, id, error);
	free(lines.at);
	return ok;
}

static bool parse(struct sg_import *import, char *text, struct sg_error *error)
{
	SG_AUTO_FREE char *copy = sg_or_die(strdup(text));
	char *rest = copy, *ids = NULL;
	int number = 0;

	for (char *line; !ids && (line = sg_import_line(&rest, &number));)
		ids = (char *)value_of(line, IDS);
	if (!ids || strcmp(ids, "0") == 0)
		return true;
	if (*ids == '"' && !strchr(ids + 1, '"'))
		return SG_FAIL(error,
		               "%s:%d: the list of GPUs has no closing quote; was it cut short?",
		               import->source, number);
	if (!share_each(import, ids, text, error))
		return SG_FAIL_IN(error, "%s:%d: ", import->source, number);

	/* Only -divide tells the whole card's memory beside a share's. */
	import->divides_memory = sg_contains_word(text, "DeviceMemoryMb");
	return true;
}

const struct sg_import_format sg_discovery_format = {knows_line, parse};
