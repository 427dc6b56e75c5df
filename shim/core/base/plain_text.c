#include "core/base/plain_text.h"

#include <string.h>

#include "core/base/text.h"

#define LONGEST_QUOTED_PATH 64 /* a message has room for five of them */

static const struct {
	char from[4], to[2];
} replacements[] = {
	{"\r\n", "\n"},  {"\r", "\n"},    {"\x1a", ""},     {"\ufeff", ""},   {"\u200b", ""},
	{"\u00a0", " "}, {"\u202f", " "}, {"\u201c", "\""}, {"\u201d", "\""}, {"\u2018", "'"},
	{"\u2019", "'"}, {"\u2013", "-"}, {"\u2011", "-"},
};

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

size_t sg_utf8_length(const char *text)
{
	const unsigned char *at = (const unsigned char *)text;

	while (*at) {
		int size = *at < 0x80 ? 1 : *at < 0xe0 ? 2 : *at < 0xf0 ? 3 : 4, good = 1;

		while (good < size && (at[good] & 0xc0) == 0x80)
			good++;
		if (good < size || (size > 1 && (*at < 0xc2 || *at > 0xf4)))
			break;
		at += size;
	}
	return (size_t)((const char *)at - text);
}

/* The line ends in cp, not mv, so that the file keeps its owner and its mode. */
bool sg_fail_encoding(const char *path, const char *encoding, struct sg_error *error)
{
	char files[SG_MESSAGE_SIZE] = "";

	if (*path != '-' && !strchr(path, '\'') && strlen(path) <= LONGEST_QUOTED_PATH)
		SG_FORMAT(files, " '%s' >'%s.new' && cp '%s.new' '%s'", path, path, path, path);
	return SG_FAIL(error, "this looks like %s, and must be UTF-8; %s `iconv -f %s -t UTF-8%s`",
	               encoding, *files ? "convert it with" : "pipe it through", encoding, files);
}

const char *sg_wide_encoding(const char *bytes, size_t size)
{
	if (size < 4)
		return NULL;
	if (memcmp(bytes, "\xff\xfe\0\0", 4) == 0 || memcmp(bytes, "\0\0\xfe\xff", 4) == 0)
		return "UTF-32";
	if (memcmp(bytes, "\xff\xfe", 2) == 0 || memcmp(bytes, "\xfe\xff", 2) == 0)
		return "UTF-16";
	if (bytes[0] && !bytes[1] && bytes[2] && !bytes[3])
		return "UTF-16LE";
	return !bytes[0] && bytes[1] && !bytes[2] && bytes[3] ? "UTF-16BE" : NULL;
}

char *sg_plain_text(const char *path, const char *bytes, size_t size, struct sg_error *error)
{
	const char *encoding = sg_wide_encoding(bytes, size);
	char *text = NULL;

	if (encoding)
		sg_fail_encoding(path, encoding, error);
	else if (strnlen(bytes, size) < size)
		sg_error_set(error, "this is not a text file: it holds a zero byte");
	else if (!(text = strndup(bytes, size)))
		(void)SG_NO_MEMORY(error);
	else
		replace_all(text);
	return text;
}
