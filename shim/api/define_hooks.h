/*
 * Defines what api/declare_hooks.h declares, the generic wrappers, and the function that binds
 * them all. Define these first:
 *
 *   SG_HOOKS        the hooks.def
 *   SG_BIND_HOOKS   a name for the function that binds
 *   SG_GUARDED_API  a struct sg_guarded_api, if any line guards
 *   SG_GATE_TARGET  an sg_gate_target_fn that is not static, if any line is a GATE
 *   SG_GATE_WORD    the variable that those lines test, if not sg_gate_is_closed
 *
 * A file of GUARD lines alone may be included several times, once for each copy of a library.
 * Binding is code rather than a table, because every process would pay to relocate a table.
 */
#include "hook/library.h"
#include "job/time/admission.h"
#include "job/view/guard.h"

#ifndef SG_OWN
#define SG_PASTE(a, b) a##b
#define SG_PASTE_EXPANDED(a, b) SG_PASTE(a, b)
#define SG_OWN(suffix) SG_PASTE_EXPANDED(SG_BIND_HOOKS, suffix)

#define SG_GUARD_WRAPPER(name, shape, target)                                       \
	static int SG_OWN(_guard_##name)(SG_GUARD_PARAMETERS)                       \
	{                                                                           \
		static struct sg_guard_site site;                                   \
		struct sg_guarded_call call = {                                     \
			&SG_GUARDED_API,     &site, #name, shape, (void *)(target), \
			{SG_GUARD_ARGUMENTS}};                                      \
                                                                                    \
		return sg_guard_call(&call);                                        \
	}
#endif

#ifndef SG_GATE_WORD
#define SG_GATE_WORD sg_gate_is_closed
#endif

#define USE(name, type, parameters) type(*real_##name) parameters;
#define HOOK(name, type, parameters) USE(name, type, parameters)
#define GUARD(name, shape)                 \
	static void *SG_OWN(_real_##name); \
	SG_GUARD_WRAPPER(name, shape, SG_OWN(_real_##name))
#define GUARD_HOOK(name, shape, type, parameters) \
	USE(name, type, parameters) SG_GUARD_WRAPPER(name, shape, on_##name)
#define GUARD_USE(name, shape, type, parameters) \
	USE(name, type, parameters) SG_GUARD_WRAPPER(name, shape, real_##name)
#define GATE(name)         \
	void *real_##name; \
	SG_GATE_WRAPPER(gate_##name, SG_GATE_WORD, real_##name, SG_GATE_TARGET)
#define GATE_HOOK(name, type, parameters) \
	USE(name, type, parameters)       \
	SG_GATE_SWITCH(gate_##name, SG_GATE_WORD, real_##name, on_##name)
#define GUARD_GATE(name, shape) GATE(name) SG_GUARD_WRAPPER(name, shape, gate_##name)

#pragma GCC visibility push(hidden)
#include SG_HOOKS
#pragma GCC visibility pop

#include "api/undefine_hooks.h"

#define USE(name, type, parameters) sg_bind(binder, #name, &real_##name, NULL);
#define HOOK(name, type, parameters) sg_bind(binder, #name, &real_##name, on_##name);
#define GUARD(name, shape) sg_bind(binder, #name, &SG_OWN(_real_##name), SG_OWN(_guard_##name));
#define GUARD_GATE(name, shape) sg_bind(binder, #name, &real_##name, SG_OWN(_guard_##name));
#define GUARD_HOOK(name, shape, type, parameters) GUARD_GATE(name, shape)
#define GUARD_USE(name, shape, type, parameters) GUARD_GATE(name, shape)
#define GATE(name) sg_bind(binder, #name, &real_##name, gate_##name);
#define GATE_HOOK(name, type, parameters) GATE(name)

static void SG_BIND_HOOKS(struct sg_binder *binder)
{
#include SG_HOOKS
}

#include "api/undefine_hooks.h"
#undef SG_BIND_HOOKS
#undef SG_GUARDED_API
#undef SG_GATE_TARGET
#undef SG_GATE_WORD
