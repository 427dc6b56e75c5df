/*
 * Guards the shared CUDA runtime, which refuses most bad indices without asking the driver. A
 * process often has several versions of it, and each gets wrappers of its own.
 */
#include <string.h>

#include "core/base/text.h"
#include "hook/library.h"
#include "job/view/guard.h"

#define FIRST_VERSION_WITH_LOCATIONS 13

struct runtime {
	struct sg_guarded_api guarded;
	int (*get_count)(int *count);
	atomic_int count;
};

static int count_devices(struct runtime *runtime)
{
	int count = 0;

	if (!runtime->get_count)
		return SG_UNKNOWN;

	/* The guarded call would start the runtime as well, and fail in the same way. */
	if (!runtime->count && runtime->get_count(&count) == 0)
		runtime->count = count;
	return runtime->count;
}

static void prepare(struct runtime *runtime, struct sg_binder *binder)
{
	const char *suffix = strstr(sg_binder_soname(binder), ".so.");
	uint64_t major = 0;

	if (suffix)
		sg_scan_number(suffix + strlen(".so."), &major);
	runtime->count = 0;
	runtime->guarded.takes_locations = major >= FIRST_VERSION_WITH_LOCATIONS;
	sg_bind(binder, "cudaGetDeviceCount", &runtime->get_count, NULL);
}

#define DEFINE_COPY(copy)                                                                       \
	static int count_##copy(void);                                                          \
	static void bind_##copy##_hooks(struct sg_binder *binder);                              \
	static struct runtime copy = {.guarded = {.vendor = SG_NVIDIA, .count = count_##copy}}; \
	static int count_##copy(void)                                                           \
	{                                                                                       \
		return count_devices(&(copy));                                                  \
	}                                                                                       \
	static void bind_##copy(struct sg_binder *binder)                                       \
	{                                                                                       \
		prepare(&(copy), binder);                                                       \
		bind_##copy##_hooks(binder);                                                    \
	}                                                                                       \
	SG_LIBRARY(sg_libcudart_##copy) = {                                                     \
		.name = "libcudart", .copies = SG_COPIES_IGNORE, .bind = bind_##copy}

#define SG_HOOKS "api/cuda/runtime.def"

DEFINE_COPY(first);
#define SG_BIND_HOOKS bind_first_hooks
#define SG_GUARDED_API first.guarded
#include "api/define_hooks.h"

DEFINE_COPY(second);
#define SG_BIND_HOOKS bind_second_hooks
#define SG_GUARDED_API second.guarded
#include "api/define_hooks.h"

DEFINE_COPY(third);
#define SG_BIND_HOOKS bind_third_hooks
#define SG_GUARDED_API third.guarded
#include "api/define_hooks.h"
