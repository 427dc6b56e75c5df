#include "core/base/text.h"

#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

void sg_copy(char *to, size_t size, const char *from)
{
	size_t length = from ? strnlen(from, size - 1) : 0;

	if (length)
		memmove(to, from, length);
	to[length] = '\0';
}

bool sg_format(char *to, size_t size, const char *format, ...)
{
	va_list args;

	va_start(args, format);
	int length = vsnprintf(to, size, format, args);
	va_end(args);
	return length >= 0 && (size_t)length < size;
}

char sg_lower(char c)
{
	return (char)(c >= 'A' && c <= 'Z' ? c - 'A' + 'a' : c);
}

bool sg_is_digit(char c)
{
	return c >= '0' && c <= '9';
}

bool sg_is_space(char c)
{
	return c == ' ' || (c >= '\t' && c <= '\r');
}

int sg_hex_digit(char c)
{
	char lower = sg_lower(c);

	if (sg_is_digit(c))
		return c - '0';
	return lower >= 'a' && lower <= 'f' ? lower - 'a' + 10 : -1;
}

const char *sg_skip_prefix(const char *text, const char *prefix)
{
	for (; *prefix; text++, prefix++)
		if (*text != *prefix)
			return NULL;
	return text;
}

const char *sg_skip_prefix_any_case(const char *text, const char *prefix)
{
	for (; *prefix; text++, prefix++)
		if (sg_lower(*text) != sg_lower(*prefix))
			return NULL;
	return text;
}

bool sg_same_word(const char *a, const char *b)
{
	const char *rest = sg_skip_prefix_any_case(a, b);

	return rest && !*rest;
}

bool sg_contains_word(const char *text, const char *word)
{
	for (; *text; text++)
		if (sg_skip_prefix_any_case(text, word))
			return true;
	return false;
}

char *sg_trim(char *text)
{
	while (sg_is_space(*text))
		text++;

	size_t length = strlen(text);

	while (length && sg_is_space(text[length - 1]))
		text[--length] = '\0';
	return text;
}

char *sg_strsep(char **rest, const char *separators)
{
	char *piece = *rest;

	if (piece) {
		char *end = piece + strcspn(piece, separators);

		*rest = *end ? end + 1 : NULL;
		*end = '\0';
	}
	return piece;
}

const char *sg_next_line(const char *text)
{
	const char *end = strchr(text, '\n');

	return end ? end + 1 : NULL;
}

/* Controls, line separators, and what is invisible or changes the direction of the text. */
static bool is_unprintable(uint32_t character)
{
	static const uint32_t ranges[][2] = {{0, 0x1f},         {0x7f, 0x9f},     {0x61c, 0x61c},
	                                     {0x200b, 0x200b},  {0x200e, 0x200f}, {0x2028, 0x202e},
	                                     {0x2060, 0x206f},  {0xfeff, 0xfeff}, {0xfff9, 0xfffb},
	                                     {0xe0000, 0xe007f}};

	for (size_t i = 0; i < SG_COUNT(ranges); i++)
		if (character >= ranges[i][0] && character <= ranges[i][1])
			return true;
	return false;
}

/* Returns its length. A byte that begins no UTF-8 character stands for itself, as in Latin-1. */
static size_t decode(const unsigned char *at, uint32_t *character)
{
	size_t length = *at < 0xc2 || *at > 0xf4 ? 1 : *at < 0xe0 ? 2 : *at < 0xf0 ? 3 : 4, got = 1;
	uint32_t bits = *at & (0x7fu >> length);

	for (; got < length && (at[got] & 0xc0) == 0x80; got++)
		bits = bits << 6 | (at[got] & 0x3f);
	*character = length > 1 && got == length ? bits : *at;
	return got == length ? length : 1;
}

void sg_make_printable(char *text)
{
	while (*text) {
		uint32_t character;

		if (*text >= ' ' && *text <= '~') {
			text++;
			continue;
		}

		size_t length = decode((unsigned char *)text, &character);

		if (is_unprintable(character))
			memset(text, '?', length);
		text += length;
	}
}

const char *sg_scan_number(const char *text, uint64_t *value)
{
	if (!sg_is_digit(*text))
		return NULL;
	for (*value = 0; sg_is_digit(*text); text++)
		if (__builtin_mul_overflow(*value, 10, value) ||
		    __builtin_add_overflow(*value, *text - '0', value))
			return NULL;
	return text;
}

bool sg_parse_int(const char *text, int *value)
{
	uint64_t number;
	const char *rest = text ? sg_scan_number(text, &number) : NULL;

	if (!rest || *rest || number > INT_MAX)
		return false;
	*value = (int)number;
	return true;
}

/* FNV-1a. Ledger names and keys are made from it, so it may never change. */
uint64_t sg_hash(const char *text)
{
	uint64_t hash = 0xcbf29ce484222325;

	for (; *text; text++)
		hash = (hash ^ (unsigned char)*text) * 0x100000001b3;
	return hash;
}

static bool make_room(struct sg_buffer *buffer, size_t more)
{
	if (buffer->length + more <= buffer->capacity)
		return true;
	if (buffer->is_fixed)
		return false;

	size_t capacity = 2 * (buffer->length + more) + 128;
	char *data = realloc(buffer->data, capacity);

	if (!data)
		return false;
	buffer->data = data;
	buffer->capacity = capacity;
	return true;
}

void sg_buffer_add(struct sg_buffer *buffer, const char *format, ...)
{
	va_list args;

	va_start(args, format);
	int length = vsnprintf(NULL, 0, format, args);
	va_end(args);

	if (length < 0 || !make_room(buffer, (size_t)length + 1)) {
		buffer->failed = true;
		return;
	}
	va_start(args, format);
	vsnprintf(buffer->data + buffer->length, (size_t)length + 1, format, args);
	va_end(args);
	buffer->length += (size_t)length;
}

char *sg_buffer_take(struct sg_buffer *buffer)
{
	sg_buffer_add(buffer, "%s", "");

	char *text = buffer->data;

	if (buffer->failed) {
		free(text);
		text = NULL;
	}
	*buffer = (struct sg_buffer){0};
	return text;
}
