/*
 * The three moments at which the shim looks for new libraries, and its only exports.
 *
 * 1. __gmon_start__, which the _init of a normal library calls after relocation and before its
 *    constructors. So a constructor that uses a GPU is already confined.
 * 2. The shim's own constructor.
 * 3. dlsym, for where the first is never called: on musl, and for a library built with
 *    -nostartfiles.
 *
 * Every process pays about 700 instructions for each import that it calls, errno included. So the
 * way to "nothing to do" calls almost none, and whatever leaves that way keeps errno by itself.
 */
#include <dlfcn.h>

#include "core/base/text.h"
#include "hook/library.h"
#include "hook/loader.h"
#include "hook/machine.h"
#include "hook/thread.h"
#include "hook/walk.h"

#define EXPORT __attribute__((visibility("default")))

typedef void *dlsym_fn(void *handle, const char *name);

static atomic_bool is_constructed, sees_every_init;
static SG_THREAD_LOCAL bool is_scanning;

/* Scans only what `wait_for_loader` has seen complete; NULL where the caller is the loader. */
static void scan(dlsym_fn *wait_for_loader)
{
	if (is_scanning)
		return;
	is_scanning = true;
	for (bool is_done = !sg_hooks_start(); !is_done;) {
		uint64_t generation = wait_for_loader ? sg_libraries_generation() : 0;

		if (wait_for_loader && sg_libraries_are_scanned(generation))
			break;

		/* Another thread's dlopen may be relocating. The real dlsym waits for it. */
		if (wait_for_loader)
			wait_for_loader(RTLD_DEFAULT, "dlsym");
		is_done = sg_libraries_scan(generation);
	}
	is_scanning = false;
}

static void on_init(void)
{
	sees_every_init = sg_loader_is_glibc(); /* on musl, only the shim's own _init calls this */
	scan(NULL);
}

EXPORT void __gmon_start__(void) __attribute__((alias("on_init")));

__attribute__((constructor)) static void construct(void)
{
	scan(NULL);
	if (sg_hooks_start()) {
		sg_walk_watch_forks();

		/* A program built with -pg may export its own. It calls that one by itself. */
		if (!sees_every_init)
			sg_loader_redirect("__gmon_start__", on_init);
	}
	is_constructed = true;
}

static void *find_nothing(void *handle, const char *name)
{
	(void)handle, (void)name;
	return NULL;
}

static bool is_capital(char letter)
{
	return letter >= 'A' && letter <= 'Z';
}

/* Narrow, so that a program which looks up close or curl_easy_init never takes a walk. */
static bool may_be_vendors(const char *name)
{
	if (name[0] == 'c')
		return ((name[1] == 'u' || name[1] == 'l') && is_capital(name[2])) ||
		       sg_skip_prefix(name, "cuda");
	if (name[0] == 'h')
		return sg_skip_prefix(name, "hip") || sg_skip_prefix(name, "hsa_");
	return name[0] == 'n' && sg_skip_prefix(name, "nvml");
}

/* Returns where the trampoline goes on. */
dlsym_fn *sg_before_dlsym(void *handle, const char *name);
dlsym_fn *sg_before_dlsym(void *handle, const char *name)
{
	static dlsym_fn *_Atomic real;

	if (!real)
		real = sg_loader_find_next("dlsym");
	if (!real)
		return find_nothing;

	/* Sanitizers look up their next functions before dl_iterate_phdr may be called. */
	bool is_safe = is_constructed || (handle != RTLD_NEXT && handle != RTLD_DEFAULT);

	bool is_vendors = is_safe && may_be_vendors(name);

	if (is_vendors || (is_safe && !sees_every_init))
		scan(real);
	if (is_vendors && !is_scanning && sg_hooks_start())
		sg_libraries_check_handle(handle);
	return real;
}

/* dlsym knows its caller by the return address, so it must be jumped to, never called. */
SG_EXPORTED_ASSEMBLY(dlsym, SG_ASK_AND_JUMP(sg_before_dlsym));

/* gcc's shared AddressSanitizer would end a program in which any preload comes before it. */
EXPORT const char *__asan_default_options(void);
EXPORT const char *__asan_default_options(void)
{
	return "verify_asan_link_order=0";
}
