/* Undoes what editors, word processors and web pages do to a text file. */
#pragma once

#include <stddef.h>

#include "core/base/error.h"

/*
 * Returns the text for the caller to free, or NULL if it is not 8-bit text. Every line ends in
 * "\n", byte-order marks go, and typographic spaces, quotes and dashes become plain ones.
 */
char *sg_plain_text(const char *path, const char *bytes, size_t size, struct sg_error *error);

/* iconv's name for the UTF-16 or UTF-32 in which a file starts, or NULL. */
const char *sg_wide_encoding(const char *bytes, size_t size);

/* How many bytes at the start of the text are whole UTF-8 characters. */
size_t sg_utf8_length(const char *text);

/* Fails with the command that converts the file, or a stream if `path` is "-", to UTF-8. */
bool sg_fail_encoding(const char *path, const char *encoding, struct sg_error *error);
