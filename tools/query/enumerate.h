/* Lists devices through a vendor's library. That may crash or hang, so only a query's child does.
 */
#pragma once

#include <limits.h>

#include "runtime_query.h"

struct sg_query_message {
	bool is_status;
	union {
		struct sg_runtime_device found;
		struct sg_query_status status;
	};
};
_Static_assert(sizeof(struct sg_query_message) <= PIPE_BUF, "a message must arrive whole");

/*
 * Writes a message for each device to `parent`, and exits. Sends the status twice: before the
 * runtime starts, in case it never returns, and at the end.
 */
_Noreturn void sg_runtime_enumerate(const struct sg_runtime *runtime, int parent);

/* ---- For each runtime's `enumerate` ---- */

#define SG_NO_SUCH_FUNCTION (-1)
#define SG_RESULT(name, ...)                                              \
	({                                                                \
		int (*function)() = (int (*)())sg_runtime_function(name); \
		function ? function(__VA_ARGS__) : SG_NO_SUCH_FUNCTION;   \
	})

/* Whether the library has the function, and it returns 0. SG_NEED also reports a failure. */
#define SG_CALL(name, ...) ({ SG_RESULT(#name, __VA_ARGS__) == 0; })
#define SG_NEED(name, ...) sg_runtime_keep_failure(#name, SG_RESULT(#name, __VA_ARGS__))

void sg_runtime_report(const struct sg_runtime_device *found);
void *sg_runtime_function(const char *name);
void *sg_runtime_rocr_function(const char *name); /* NULL unless the runtime has loaded ROCr */
bool sg_runtime_keep_failure(const char *call, int code);

/* Calls a function that turns a code into text. NULL if the library lacks it. */
const char *sg_runtime_call_for_text(const char *name, int code);

static inline struct sg_runtime_device sg_runtime_device_make(enum sg_api api, int index)
{
	return (struct sg_runtime_device){.api = api, .index = index, .minor = SG_UNKNOWN};
}
