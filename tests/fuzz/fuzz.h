/*
 * A target gives one input to a parser, and asserts what must hold whatever the input. libFuzzer
 * drives the targets in `make fuzz`, and replay.c gives them the files in inputs/NAME.
 */
#pragma once

#include "../unit/support.h"
#include "core/gpu/names.h"

struct target {
	const char *name;
	void (*run)(char *input, size_t size);
	struct target *next;
};

extern struct target *targets;

/* The target may change `input`, which has a zero after its `size` bytes. */
#define FUZZ(name)                                                        \
	static void fuzz_##name(char *input, size_t size);                \
	__attribute__((constructor)) static void add_##name(void)         \
	{                                                                 \
		static struct target target = {#name, fuzz_##name, NULL}; \
                                                                          \
		target.next = targets;                                    \
		targets = &target;                                        \
	}                                                                 \
	static void fuzz_##name(char *input, size_t size __attribute__((unused)))

void run_target(const struct target *target, const void *bytes, size_t size);

/* As write_bytes, but into a new file: ext4 writes one that was overwritten to the disk at once. */
const char *put_bytes(const char *name, const char *bytes, size_t size);

/* Four cards of each vendor, a MIG instance and an OpenCL device. */
const struct sg_scope *mixed_node(void);

#define MOST_LINES 64

/* Cuts the text into a NULL-terminated list, such as an environment. */
void split_lines(char *text, char *lines[MOST_LINES + 1]);

/* Passes a parser's result on. A refusal must say why, and the error starts empty. */
bool is_accepted(bool result, const struct sg_error *error);
