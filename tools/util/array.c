#include "array.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "cli.h"

void *sg_list_grow(void *at, size_t count, size_t item_size)
{
	if (count & (count - 1)) /* the capacity is the next power of 2 */
		return at;
	return sg_or_die(reallocarray(at, count ? 2 * count : 1, item_size));
}

void sg_strings_add(struct sg_strings *strings, const char *format, ...)
{
	char *text;
	va_list args;

	va_start(args, format);
	if (vasprintf(&text, format, args) < 0)
		text = sg_or_die(NULL);
	va_end(args);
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
