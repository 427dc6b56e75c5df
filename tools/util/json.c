#include "util/json.h"

#include <string.h>

#include "core/base/system.h"
#include "util/cli.h"

json_t *sg_json_text(const char *text)
{
	if (!text || !*text)
		return json_null();

	json_t *value = json_string(text);

	if (value)
		return value;

	SG_AUTO_FREE char *ascii = sg_or_die(strdup(text));

	for (char *c = ascii; *c; c++)
		if (*c & 0x80)
			*c = '?';
	return sg_or_die(json_string(ascii));
}

json_t *sg_json_seconds(uint64_t ns)
{
	uint64_t ms = ns / SG_MS + (ns % SG_MS >= SG_MS / 2);

	return json_real((double)ms / 1000);
}

json_t *sg_json_count(uint64_t value)
{
	return json_integer((json_int_t)sg_min(value, INT64_MAX));
}

void sg_json_put(json_t *object, const char *key, json_t *value)
{
	if (json_object_set_new(object, key, value) != 0)
		sg_or_die(NULL);
}

char *sg_json_line(const json_t *value)
{
	SG_AUTO_FREE char *text =
		sg_or_die(json_dumps(value, JSON_REAL_PRECISION(13) | JSON_ENSURE_ASCII));

	return sg_text("%s\n", text);
}

void sg_json_print(const json_t *value)
{
	SG_AUTO_FREE char *line = sg_json_line(value);

	fputs(line, stdout);
}

const char *sg_json_member_text(const json_t *object, const char *key)
{
	return json_string_value(json_object_get(object, key)) ?: "";
}

double sg_json_member_number(const json_t *object, const char *key)
{
	return json_number_value(json_object_get(object, key));
}
