#include "util/array.h"

#include <stdlib.h>
#include <string.h>

void sg_strings_add(struct sg_strings *strings, const char *format, ...)
{
	char *text = SG_TEXT_OF(format);

	if (sg_strings_have(strings, text))
		free(text);
	else
		SG_APPEND(strings, text);
}

bool sg_strings_have(const struct sg_strings *strings, const char *text)
{
	for (size_t i = 0; i < strings->count; i++)
		if (strcmp(strings->at[i], text) == 0)
			return true;
	return false;
}

void sg_strings_free(struct sg_strings *strings)
{
	for (size_t i = 0; i < strings->count; i++)
		free(strings->at[i]);
	free(strings->at);
	*strings = (struct sg_strings){0};
}

void sg_strings_add_option(struct sg_strings *names, const char *option)
{
	SG_EACH_PART(name, optarg, ",") {
		if (!*name)
			sg_usage_error("%s needs a name, but got an empty one", option);
		sg_strings_add(names, "%s", name);
	}
}
