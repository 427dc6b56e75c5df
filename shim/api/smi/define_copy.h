/*
 * Defines the wrappers for one copy of the library whose table is SG_HOOKS, and registers it.
 * Define SG_COPY_OF as the library's name, SG_COPY_NAME as a name for the copy, and SG_COPY_TYPE as
 * the struct that declare_copy.h fills. A table with INDEXED lines needs a function call_indexed.
 */
#include "hook/library.h"

#ifndef SG_OF_COPY
#define SG_JOIN(a, b) a##b
#define SG_JOIN_EXPANDED(a, b) SG_JOIN(a, b)
#define SG_OF_COPY(suffix) SG_JOIN_EXPANDED(SG_COPY_NAME, suffix)
#define SG_REGISTER(variable) SG_LIBRARY(variable)
#endif

static SG_COPY_TYPE SG_COPY_NAME;

#define USE(name, parameters)
#define HOOK(name, parameters, ...)                                                          \
	static int SG_OF_COPY(_##name) parameters                                            \
	{                                                                                    \
		return SG_STAY_ON_STACK(sg_smi_is_programs_call(__builtin_return_address(0)) \
		                                ? on_##name(&SG_COPY_NAME, __VA_ARGS__)      \
		                                : SG_COPY_NAME.name(__VA_ARGS__));           \
	}
#define INDEXED(name, count)                                                                  \
	static int SG_OF_COPY(_##name)(SG_SMI_WORDS)                                          \
	{                                                                                     \
		return call_indexed(&SG_COPY_NAME, __builtin_return_address(0), #name,        \
		                    SG_COPY_NAME.name, count, (uintptr_t[]){a0, a1, a2, a3}); \
	}
#include SG_HOOKS
#undef USE
#undef HOOK
#undef INDEXED

static void SG_OF_COPY(_bind)(struct sg_binder *binder)
{
	SG_COPY_NAME = (SG_COPY_TYPE){0};
#define USE(name, parameters) sg_bind(binder, #name, &SG_COPY_NAME.name, NULL);
#define HOOK(name, ...) sg_bind(binder, #name, &SG_COPY_NAME.name, SG_OF_COPY(_##name));
#define INDEXED(name, count) HOOK(name, count)
#include SG_HOOKS
#undef USE
#undef HOOK
#undef INDEXED
}

SG_REGISTER(SG_OF_COPY(_library)) = {.name = SG_COPY_OF,
                                     .copies = SG_COPIES_IGNORE,
                                     .bind = SG_OF_COPY(_bind),
                                     .import = sg_smi_import};

#undef SG_COPY_NAME
