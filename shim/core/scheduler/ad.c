#include "core/scheduler/ad.h"

#include <stdlib.h>
#include <string.h>

#include "core/base/system.h"
#include "core/base/text.h"

#define SEPARATORS ", \t"

const struct sg_site_file sg_site_files[SG_SITE_FILE_COUNT] = {
	[SG_SITE_POLICY] = {"SLOTGPU_CONFIG", "SlotgpuConfig"},
	[SG_SITE_MAP] = {"SLOTGPU_MAP", "SlotgpuMap"},
	[SG_SITE_STATE] = {"SLOTGPU_STATE_DIR", "SlotgpuStateDir"},
};

char *sg_ad_load(char *const *env, const char *variable)
{
	const char *path = sg_env_setting(env, variable);

	return path ? sg_read_file(path, NULL) : NULL;
}

char *sg_ad_get(const char *ad, const char *name)
{
	for (const char *line = ad; line; line = sg_next_line(line)) {
		const char *value = sg_skip_prefix_any_case(line, name);

		if (!value || value[strspn(value, " ")] != '=')
			continue;
		value += strspn(value, " =");

		size_t length = strcspn(value, "\r\n");
		bool is_quoted = length >= 2 && value[0] == '"' && value[length - 1] == '"';

		return is_quoted ? strndup(value + 1, length - 2) : strndup(value, length);
	}
	return NULL;
}

void sg_ad_copy(const char *ad, const char *name, char *text, size_t size)
{
	SG_AUTO_FREE char *value = sg_ad_get(ad, name);

	sg_copy(text, size, value);
}

int sg_ad_int(const char *ad, const char *name, int otherwise)
{
	char *value = sg_ad_get(ad, name);

	sg_parse_int(value, &otherwise);
	free(value);
	return otherwise;
}

int sg_ad_list_count(const char *list, const char *item)
{
	size_t wanted = item ? strcspn(item, SEPARATORS) : 0, length;
	int count = 0;

	for (; list && wanted && *(list += strspn(list, SEPARATORS)); list += length) {
		length = strcspn(list, SEPARATORS);
		count += length == wanted && strncmp(list, item, length) == 0;
	}
	return count;
}
