/*
 * Guards the shared CUDA runtime, which refuses most bad indices without asking the driver. A
 * process often has several versions of it, and each gets wrappers of its own.
 */
#include <string.h>

#include "core/base/text.h"
#include "hook/library.h"
#include "job/view/guard.h"

#define FIRST_VERSION_WITH_LOCATIONS 13

static void prepare(struct sg_guarded_api *runtime, struct sg_binder *binder)
{
	const char *suffix = strstr(sg_binder_soname(binder), ".so.");
	uint64_t major = 0;

	if (suffix)
		sg_scan_number(suffix + strlen(".so."), &major);
	runtime->known_count = 0;
	runtime->takes_locations = major >= FIRST_VERSION_WITH_LOCATIONS;
	sg_bind(binder, "cudaGetDeviceCount", &runtime->get_count, NULL);
}

#define DEFINE_COPY(copy)                                          \
	static void bind_##copy##_hooks(struct sg_binder *binder); \
	static struct sg_guarded_api copy = {.vendor = SG_NVIDIA}; \
	static void bind_##copy(struct sg_binder *binder)          \
	{                                                          \
		prepare(&(copy), binder);                          \
		bind_##copy##_hooks(binder);                       \
	}                                                          \
	SG_LIBRARY(sg_libcudart_##copy) = {                        \
		.name = "libcudart", .copies = SG_COPIES_IGNORE, .bind = bind_##copy}

#define SG_HOOKS "api/cuda/runtime.def"

DEFINE_COPY(first);
#define SG_BIND_HOOKS bind_first_hooks
#define SG_GUARDED_API first
#include "api/define_hooks.h"

DEFINE_COPY(second);
#define SG_BIND_HOOKS bind_second_hooks
#define SG_GUARDED_API second
#include "api/define_hooks.h"

DEFINE_COPY(third);
#define SG_BIND_HOOKS bind_third_hooks
#define SG_GUARDED_API third
#include "api/define_hooks.h"
