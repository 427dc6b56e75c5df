/* String helpers. All ignore the locale, which belongs to the program that the shim is in. */
#pragma once

#include <stddef.h>
#include <stdint.h>

#include "core/base/error.h"

#define SG_COUNT(array) (sizeof(array) / sizeof((array)[0]))

/* Copies as much as fits and always terminates. NULL is copied as "". */
void sg_copy(char *to, size_t size, const char *from);
#define SG_COPY(array, from) sg_copy(array, sizeof(array), from)

/* As snprintf. Returns false if the text was cut. */
bool sg_format(char *to, size_t size, const char *format, ...) SG_PRINTF(3);
#define SG_FORMAT(array, ...) sg_format(array, sizeof(array), __VA_ARGS__)

char sg_lower(char c);
bool sg_is_digit(char c);
bool sg_is_space(char c);

/* The value of a hex digit, or -1. */
int sg_hex_digit(char c);

/* What follows `prefix` in `text`, or NULL. The second ignores letter case. */
const char *sg_skip_prefix(const char *text, const char *prefix);
const char *sg_skip_prefix_any_case(const char *text, const char *prefix);

/* These ignore letter case. */
bool sg_same_word(const char *a, const char *b);
bool sg_contains_word(const char *text, const char *word);

/* Drops white space from both ends, in place. */
char *sg_trim(char *text);

/* Cuts off the text up to the next separator and returns it. NULL once `*rest` is used up. */
char *sg_strsep(char **rest, const char *separators);

/* What follows the next newline, or NULL. */
const char *sg_next_line(const char *text);

/*
 * Turns the bytes of control and bidi characters into '?', so that a terminal shows what is there.
 */
void sg_make_printable(char *text);

/* Reads decimal digits. Returns what follows them, or NULL if there are none or too many. */
const char *sg_scan_number(const char *text, uint64_t *value);

/* Accepts only a whole decimal number from 0 to INT_MAX. */
bool sg_parse_int(const char *text, int *value);

uint64_t sg_hash(const char *text);

/* Text that grows. Starts as {0}; a failed allocation is remembered until sg_buffer_take. */
struct sg_buffer {
	char *data;
	size_t length, capacity;
	bool failed;
	bool is_fixed; /* `data` is the caller's, so it never grows and must not be taken */
};

void sg_buffer_add(struct sg_buffer *buffer, const char *format, ...) SG_PRINTF(2);

/* Returns the text for the caller to free, or NULL if memory ran out. */
char *sg_buffer_take(struct sg_buffer *buffer);
