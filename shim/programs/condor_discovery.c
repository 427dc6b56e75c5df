/*
 * The faulty releases count HIP's devices, but fetch their properties only under -hip and after a
 * CUDA enumeration has succeeded. Otherwise they read past an empty vector of their own, which no
 * guard can catch. So the tool gets those flags, and a libcuda that finds no device.
 */
#include <dlfcn.h>
#include <string.h>
#include <unistd.h>

#include "core/base/system.h"
#include "core/base/text.h"
#include "core/gpu/discover.h"
#include "core/scheduler/discovery_fault.h"
#include "hook/loader.h"
#include "hook/patch.h"
#include "programs/programs.h"

#define LIBCUDA "libcuda.so"

static char flags[][12] = {"-cuda", "-hip", "-by-index"};
static char empty_libcuda;

static void *(*real_dlopen)(const char *path, int mode);
static void *(*real_dlsym)(void *handle, const char *name);
static int (*real_dlclose)(void *handle);

static int count_no_device(int *count)
{
	*count = 0;
	return 0;
}

static void *on_dlopen(const char *path, int mode)
{
	return path && strcmp(path, LIBCUDA) == 0 ? &empty_libcuda : real_dlopen(path, mode);
}

static void *on_dlsym(void *handle, const char *name)
{
	if (handle != &empty_libcuda)
		return real_dlsym(handle, name);
	return strcmp(name, "cuDeviceGetCount") == 0 ? count_no_device : NULL;
}

static int on_dlclose(void *handle)
{
	return handle == &empty_libcuda ? 0 : real_dlclose(handle);
}

static void *replace(const void *unused, const char *name, void *current)
{
	(void)unused, (void)current;
	if (strcmp(name, "dlopen") == 0)
		return on_dlopen;
	if (strcmp(name, "dlsym") == 0)
		return on_dlsym;
	return strcmp(name, "dlclose") == 0 ? on_dlclose : NULL;
}

/* The loader lists the program first. */
static int read_program(struct dl_phdr_info *info, size_t size, void *program)
{
	(void)size;
	return sg_object_from_info(program, info) ? 1 : -1;
}

static bool is_faulty(const struct sg_object *program)
{
	for (size_t i = 0; i < program->segment_count; i++) {
		const ElfW(Phdr) *segment = &program->segments[i];

		if (segment->p_type == PT_LOAD && segment->p_flags & PF_R &&
		    sg_discovery_is_faulty((void *)(program->base + segment->p_vaddr),
		                           segment->p_filesz))
			return true;
	}
	return false;
}

/* The tool turns to HIP only where CUDA finds nothing. */
static bool would_use_hip(void)
{
	struct sg_gpus gpus = {0};
	bool has_amd = sg_discover("", &gpus) && sg_gpus_have_vendor(&gpus, SG_AMD);
	bool has_nvidia = sg_gpus_have_vendor(&gpus, SG_NVIDIA);

	sg_gpus_free(&gpus);
	return has_amd && !(has_nvidia && real_dlopen(LIBCUDA, RTLD_LAZY));
}

static bool asks_for_something_else(char *const *arguments)
{
	for (; *arguments; arguments++) {
		const char *flag = *arguments + strspn(*arguments, "-");

		if (flag != *arguments &&
		    (sg_skip_prefix(flag, "opencl") || sg_skip_prefix(flag, "sim")))
			return true;
	}
	return false;
}

static bool ends_with_flags(char *const *arguments, int count)
{
	for (int i = SG_COUNT(flags) - 1; i >= 0; i--)
		if (--count < 1 || strcmp(arguments[count], flags[i]) != 0)
			return false;
	return true;
}

void sg_discovery_repair(void)
{
	struct sg_object program;
	int count;
	SG_AUTO_FREE char **arguments = sg_program_arguments(&count);

	real_dlopen = sg_loader_find("dlopen");
	real_dlsym = sg_loader_find("dlsym");
	real_dlclose = sg_loader_find("dlclose");
	if (!arguments || !real_dlopen || !real_dlsym || !real_dlclose ||
	    dl_iterate_phdr(read_program, &program) != 1 || !is_faulty(&program) ||
	    asks_for_something_else(arguments) || !would_use_hip())
		return;
	if (!ends_with_flags(arguments, count)) {
		for (size_t i = 0; i < SG_COUNT(flags); i++)
			arguments[count++] = flags[i];
		sg_program_restart(arguments, environ);
		return;
	}
	sg_patch_slots(&program, replace, NULL);
}
