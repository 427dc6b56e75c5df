/* The output of nvidia-smi -L. A card with MIG instances counts only through them. */
#include <string.h>

#include "core/base/text.h"
#include "map/import.h"

#define UUID "(UUID:"

static bool is_card(const char *line)
{
	const char *rest = sg_skip_prefix_any_case(line, "GPU");

	return rest && sg_is_space(*rest) && sg_is_digit(rest[strspn(rest, " \t")]) &&
	       strchr(rest, ':');
}

static bool knows_line(const char *line)
{
	return (is_card(line) && sg_contains_word(line, UUID)) ||
	       sg_skip_prefix_any_case(line, "No devices");
}

static bool cut_uuid(char *line, char **uuid, struct sg_error *error)
{
	char *rest = strcasestr(line, UUID);

	if (!rest || !strchr(rest, ')'))
		return SG_FAIL(error, "this line has no (UUID: ...); was it cut short?");
	rest += strlen(UUID);
	*uuid = sg_trim(sg_strsep(&rest, ")"));
	return true;
}

static bool parse(struct sg_import *import, char *text, struct sg_error *error)
{
	char *card = NULL, *uuid;
	int number = 0;

	for (char *line; (line = sg_import_line(&text, &number));) {
		bool is_instance = sg_skip_prefix_any_case(line, "MIG") != NULL;

		if (!is_instance && !is_card(line))
			continue;
		if (!cut_uuid(line, &uuid, error) ||
		    ((is_instance || card) &&
		     !sg_import_share(import, is_instance ? uuid : card, error)))
			return SG_FAIL_IN(error, "%s:%d: ", import->source, number);
		card = is_instance ? NULL : uuid;
	}
	return !card || sg_import_share(import, card, error) ||
	       SG_FAIL_IN(error, "%s: ", import->source);
}

const struct sg_import_format sg_nvidia_smi_format = {knows_line, parse};
