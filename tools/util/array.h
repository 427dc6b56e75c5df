/* Lists that grow. One is a struct with `at` and `count`, and starts as {0}. */
#ifndef SG_TOOLS_UTIL_ARRAY_H
#define SG_TOOLS_UTIL_ARRAY_H

#include <stdbool.h>
#include <stddef.h>

#include "core/base/error.h"

/* Makes room for one more item, and returns the items' new address. */
void *sg_list_grow(void *at, size_t count, size_t item_size);

/* The item must not read the list's count. */
#define SG_APPEND(list, ...)                                                                    \
	((list)->at = sg_list_grow((list)->at, (list)->count, sizeof(__typeof__(*(list)->at))), \
	 (list)->at[(list)->count] = (__VA_ARGS__), (void)(list)->count++)

/* Owns its strings. */
struct sg_strings {
	char **at;
	size_t count;
};

/* Adds a string unless the list has it. */
void sg_strings_add(struct sg_strings *strings, const char *format, ...) SG_PRINTF(2);
bool sg_strings_have(const struct sg_strings *strings, const char *text);
void sg_strings_free(struct sg_strings *strings);

#endif
