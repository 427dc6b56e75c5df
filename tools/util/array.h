/* The command's growing arrays. One is a struct with `at` and `count`, and starts as {0}. */
#pragma once

#include "core/base/array.h"
#include "core/base/error.h"
#include "util/cli.h"

/* Ends the program if memory runs out. The item must not read the array's count. */
#define SG_APPEND(array, ...)                                                                   \
	((array)->at = sg_or_die(                                                               \
		 sg_array_grow((array)->at, (array)->count, sizeof(__typeof__(*(array)->at)))), \
	 (array)->at[(array)->count] = (__VA_ARGS__), (void)(array)->count++)

/* `item` points to each in turn. The array must not grow meanwhile. */
#define SG_EACH(item, array)                               \
	for (__typeof__(*(array)->at) *item = (array)->at; \
	     item && item < (array)->at + (array)->count; item++)

#define SG_SORT(array, compare)                                                            \
	((array)->count ? qsort((array)->at, (array)->count, sizeof *(array)->at, compare) \
	                : (void)0)

/* Owns its strings. */
struct sg_strings {
	char **at;
	size_t count;
};

/* Adds a string unless the array has it. */
void sg_strings_add(struct sg_strings *strings, const char *format, ...) SG_PRINTF(2);

/* Adds each name that optarg lists with commas. An empty one is a usage error. */
void sg_strings_add_option(struct sg_strings *names, const char *option);

bool sg_strings_have(const struct sg_strings *strings, const char *text);
void sg_strings_free(struct sg_strings *strings);

#define SG_AUTO_STRINGS __attribute__((cleanup(sg_strings_free)))
