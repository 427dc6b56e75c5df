/* Which instruction sets a file's code uses, and whether it can do without them. */
#pragma once

#include "elf/cpu.h"
#include "inspect/image.h"

/* Sets of features. Each is in at most one of the first three. */
struct sg_cpu_use {
	uint64_t required, unclear, dispatched;
	uint64_t at_start; /* those of `required` that are needed even if no function is called */
	int noted_level;   /* what the ELF note asks for, or 0 */
	bool asks_cpu;     /* it has some way to learn what the CPU has */
};

/* For x86-64 files. */
bool sg_cpu_use_read(struct sg_cpu_use *use, struct sg_image *image);

/* Adds `more`. A feature ends up in the strictest of its sets. */
void sg_cpu_use_merge(struct sg_cpu_use *use, const struct sg_cpu_use *more);
