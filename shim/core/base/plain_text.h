/* Undoes what editors, word processors and web pages do to a text file. */
#ifndef SG_BASE_PLAIN_TEXT_H
#define SG_BASE_PLAIN_TEXT_H

#include <stddef.h>

#include "core/base/error.h"

/*
 * Returns the text for the caller to free, or NULL. UTF-16 becomes UTF-8, every line ends in
 * "\n", byte-order marks go, and typographic spaces, quotes and dashes become plain ones.
 */
char *sg_plain_text(const char *bytes, size_t size, struct sg_error *error);

#endif
