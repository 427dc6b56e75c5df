/*
 * A process often has several copies of an SMI library: a wheel's, and the system's. Each has GPUs
 * of its own, so its functions are members of a struct, and it gets wrappers of its own.
 *
 * This declares those members. Define SG_HOOKS as the name of the library's table, whose lines are:
 *
 *   USE(name, (parameters))                  a function that we only call
 *   HOOK(name, (parameters), arguments...)   the program's calls go to on_<name>(copy, arguments)
 *   INDEXED(name, count)                     its first `count` arguments are devices' indices
 *
 * A member is NULL if the library lacks the function.
 */
#define USE(name, parameters) int(*name) parameters;
#define HOOK(name, parameters, ...) USE(name, parameters)
#define INDEXED(name, count) USE(name, (SG_SMI_WORDS))
#include SG_HOOKS
#undef USE
#undef HOOK
#undef INDEXED
