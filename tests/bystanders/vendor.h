/* The part of libcuda that vendor.c stands in for, and what the programs here share. */
#pragma once

#include <dlfcn.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define VENDOR "libcuda.so.1"

typedef int count_fn(int *count);
typedef int launch_fn(void *function, unsigned gx, unsigned gy, unsigned gz, unsigned bx,
                      unsigned by, unsigned bz, unsigned shared_bytes, void *stream,
                      void **parameters, void **extra);
typedef int find_fn(const char *name, void **function, int version, uint64_t flags);

/* In an empty slot the shim refuses the stand-in's one GPU, so the count tells who answered. */
static inline const char *who_answers(count_fn *get_count)
{
	int count = -1, code = get_count(&count);

	if (code == 0 && count == 1)
		return "vendor";
	return code == 100 && count == 0 ? "shim" : "nobody";
}

static inline void *need(void *found)
{
	if (!found) {
		fprintf(stderr, "not found: %s\n", dlerror());
		exit(1);
	}
	return found;
}

static inline void *load(const char *name, int flags)
{
	return need(dlopen(name, RTLD_NOW | flags));
}

static inline const char *ask(void *handle)
{
	return who_answers(need(dlsym(handle, "cuDeviceGetCount")));
}

struct verb {
	const char *name;
	void (*run)(char **operands);
};

/* `verbs` ends with zeros. */
static inline int run_verb(const struct verb *verbs, char **argv)
{
	setvbuf(stdout, NULL, _IONBF, 0);
	for (; argv[1] && verbs->name; verbs++) {
		if (strcmp(verbs->name, argv[1]) == 0) {
			verbs->run(argv + 2);
			return 0;
		}
	}
	return 2;
}
