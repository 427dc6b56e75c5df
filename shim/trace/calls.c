/* The enumeration calls of a trace. Each takes at most five integers or pointers. */
#include <string.h>

#include "core/base/text.h"
#include "trace/trace.h"

/* Frameworks select their device before every operation. */
#define MOST_LINES 64
#define ARGUMENTS 5

typedef int traced_fn(uintptr_t, uintptr_t, uintptr_t, uintptr_t, uintptr_t);

struct call {
	traced_fn *inner;
	const struct sg_library *library; /* of several copies, only the first is traced */
	atomic_int lines;
};

static void describe(const char *name, const char *shape, const uintptr_t *arguments, int result)
{
	char given[32] = "", answer[64] = "";

	for (int i = 0; shape[i]; i++) {
		if (shape[i] == 'i')
			SG_FORMAT(given, "%d", (int)arguments[i]);
		if (shape[i] == 'n' && arguments[i] && result == 0)
			SG_FORMAT(answer, ", count %d", *(const int *)arguments[i]);
		if (shape[i] == 's' && arguments[i] && result == 0)
			SG_FORMAT(answer, ", %.*s", (int)arguments[i + 1],
			          (const char *)arguments[i]);
	}
	if (result == 0)
		SG_TRACE("%s(%s): ok%s", name, given, answer);
	else
		SG_TRACE("%s(%s): error %d", name, given, result);
}

static int trace_call(struct call *call, const char *name, const char *shape,
                      const uintptr_t *arguments)
{
	int result =
		call->inner(arguments[0], arguments[1], arguments[2], arguments[3], arguments[4]);
	const char *lookup = strchr(shape, 'f');
	void **function = lookup && result == 0 ? (void **)arguments[lookup - shape] : NULL;

	/* A static CUDA runtime finds the driver's functions this way. */
	if (function)
		*function = sg_library_swap(call->library, *function);
	if (lookup || call->lines > MOST_LINES)
		return result;
	if (call->lines++ < MOST_LINES)
		describe(name, shape, arguments, result);
	else
		SG_TRACE("further calls of %s are not shown", name);
	return result;
}

#define TRACE(name, shape)                                                                       \
	static struct call call_##name;                                                          \
	static int trace_##name(uintptr_t a, uintptr_t b, uintptr_t c, uintptr_t d, uintptr_t e) \
	{                                                                                        \
		return trace_call(&call_##name, #name, shape,                                    \
		                  (uintptr_t[ARGUMENTS]){a, b, c, d, e});                        \
	}
#include "trace/calls.def"
#undef TRACE

static void bind(struct sg_binder *binder, const struct sg_library *library, const char *name,
                 struct call *call, traced_fn *wrapper)
{
	if ((!call->library || call->library == library) &&
	    sg_bind_around(binder, name, &call->inner, wrapper))
		call->library = library;
}

void sg_trace_bind(struct sg_binder *binder, const struct sg_library *library)
{
#define TRACE(name, shape) bind(binder, library, #name, &call_##name, trace_##name);
#include "trace/calls.def"
}
