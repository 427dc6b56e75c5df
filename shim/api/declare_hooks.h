/*
 * Declares what an API's hooks.def lists. Define SG_HOOKS as that file's name, then include this.
 * Each line there is one of:
 *
 *   USE(name, type, (parameters))       a function that we only call
 *   HOOK(name, type, (parameters))      wrapped by on_<name>, which the API's folder defines
 *   GUARD(name, shape)                  its device indices are checked; see job/view/guard.h
 *   GUARD_HOOK(name, shape, type, (parameters))   checked, then wrapped
 *   GUARD_USE(name, shape, type, (parameters))    checked, and we call it too
 *   GATE(name)                          it submits work
 *   GUARD_GATE(name, shape)             checked, and it submits work
 *   GATE_HOOK(name, type, (parameters)) it submits work, and is wrapped while the gate is closed
 *
 * Every line but a plain GUARD gives a pointer real_<name>, which is NULL if the library lacks the
 * function.
 */
#define USE(name, type, parameters) extern type(*real_##name) parameters;
#define HOOK(name, type, parameters) USE(name, type, parameters) type on_##name parameters;
#define GUARD(name, shape)
#define GUARD_HOOK(name, shape, type, parameters) HOOK(name, type, parameters)
#define GUARD_USE(name, shape, type, parameters) USE(name, type, parameters)
#define GATE(name)
#define GUARD_GATE(name, shape)
#define GATE_HOOK(name, type, parameters) HOOK(name, type, parameters)

#pragma GCC visibility push(hidden)
#include SG_HOOKS
#pragma GCC visibility pop

#include "api/undefine_hooks.h"
