#include "core/base/plain_text.h"

#include <stdlib.h>
#include <string.h>

#include "core/base/text.h"

static const struct {
	char from[4], to[2];
} replacements[] = {
	{"\r\n", "\n"},  {"\r", "\n"},    {"\x1a", ""},     {"\ufeff", ""},   {"\u200b", ""},
	{"\u00a0", " "}, {"\u202f", " "}, {"\u201c", "\""}, {"\u201d", "\""}, {"\u2018", "'"},
	{"\u2019", "'"}, {"\u2013", "-"}, {"\u2011", "-"},
};

static char *put_utf8(char *to, unsigned unit)
{
	if (unit < 0x80) {
		*to++ = (char)unit;
		return to;
	}
	if (unit < 0x800) {
		*to++ = (char)(0xc0 | unit >> 6);
	} else {
		*to++ = (char)(0xe0 | unit >> 12);
		*to++ = (char)(0x80 | (unit >> 6 & 0x3f));
	}
	*to++ = (char)(0x80 | (unit & 0x3f));
	return to;
}

/* Returns the end of what it wrote. */
static char *decode(const unsigned char *from, size_t size, char *to)
{
	bool even = size >= 2 && size % 2 == 0;
	bool little = even && ((from[0] == 0xff && from[1] == 0xfe) || (from[0] && !from[1]));
	bool big = even && ((from[0] == 0xfe && from[1] == 0xff) || (!from[0] && from[1]));

	if (!little && !big)
		return (char *)memcpy(to, from, size) + size;
	for (size_t i = 0; i < size; i += 2)
		to = put_utf8(to, (unsigned)(from[i + little] << 8 | from[i + big]));
	return to;
}

static void replace_all(char *text)
{
	char *to = text;

	for (const char *from = text; *from;) {
		bool is_plain = *from == '\n' || (*from >= ' ' && *from <= '~');
		const char *rest = NULL;

		for (size_t i = 0; !is_plain && !rest && i < SG_COUNT(replacements); i++) {
			rest = sg_skip_prefix(from, replacements[i].from);
			if (rest && replacements[i].to[0])
				*to++ = replacements[i].to[0];
		}
		if (rest)
			from = rest;
		else
			*to++ = *from++;
	}
	*to = '\0';
}

char *sg_plain_text(const char *bytes, size_t size, struct sg_error *error)
{
	char *text = malloc(size + size / 2 + 1);

	if (!text) {
		(void)SG_NO_MEMORY(error);
		return NULL;
	}

	char *end = decode((const unsigned char *)bytes, size, text);

	*end = '\0';
	if (text + strlen(text) != end) {
		sg_error_set(error, "this is not a text file: it holds a zero byte");
		free(text);
		return NULL;
	}
	replace_all(text);
	return text;
}
