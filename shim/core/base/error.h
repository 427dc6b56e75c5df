/* How core reports a failure: one sentence for the caller to show. Core itself never prints. */
#pragma once

#include <stdbool.h>

#define SG_MESSAGE_SIZE 512
#define SG_PRINTF(format_at) __attribute__((format(printf, format_at, (format_at) + 1)))

struct sg_error {
	char text[SG_MESSAGE_SIZE];
};

void sg_error_set(struct sg_error *error, const char *format, ...) SG_PRINTF(2);

/* Puts words in front of the sentence, such as the file and the line. */
void sg_error_prefix(struct sg_error *error, const char *format, ...) SG_PRINTF(2);

/* The same as expressions that are false, for `return SG_FAIL(...)`. */
#define SG_FAIL(error, ...) (sg_error_set(error, __VA_ARGS__), false)
#define SG_FAIL_IN(error, ...) (sg_error_prefix(error, __VA_ARGS__), false)
#define SG_NO_MEMORY(error) SG_FAIL(error, "out of memory")
