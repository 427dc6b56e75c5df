/* What the unit tests share. */
#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#include <cmocka.h>

#include "core/base/system.h"
#include "core/base/text.h"
#include "core/gpu/gpu.h"

#define TEST(name) static void name(void **state __attribute__((unused)))

#define RUN(...)                                                      \
	int main(void)                                                \
	{                                                             \
		const struct CMUnitTest tests[] = {__VA_ARGS__};      \
                                                                      \
		return cmocka_run_group_tests(tests, NULL, clean_up); \
	}

#define assert_contains(text, part)                                  \
	do {                                                         \
		if (!strstr(text, part))                             \
			fail_msg("\"%s\" lacks \"%s\"", text, part); \
	} while (0)

/* A directory that lasts until the tests end. */
const char *scratch(void);
int clean_up(void **state);

/* Writes a file below scratch(), with its directories. The path is valid until the next call. */
const char *write_bytes(const char *name, const char *bytes, size_t size);
const char *write_file(const char *name, const char *text);

/* Four GPUs on buses 0x10 to 0x13, whose minors run backwards. UUIDs are GPU-aa0..., GPU-aa1.... */
struct sg_gpus four_gpus(enum sg_vendor vendor);

void copy_gpus(struct sg_gpus *to, const struct sg_gpus *from);

/* The last digit of each GPU's bus, such as "31". Valid until the next call. */
const char *buses(const struct sg_gpus *gpus);

/* A number below `bound`, from a sequence that `*seed` fixes. */
uint64_t draw(uint64_t *seed, uint64_t bound);
