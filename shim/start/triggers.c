/*
 * The three moments at which the shim looks for new libraries.
 *
 * 1. __gmon_start__, which the _init of a normal library calls after relocation and before its
 *    constructors. So a constructor that uses a GPU is already confined.
 * 2. The shim's own constructor.
 * 3. dlsym, for where the first is never called: on musl, and for a library built with
 *    -nostartfiles.
 *
 * Every process pays about 700 instructions for each import that it calls, errno included. So a
 * process with nothing to hook calls almost none, and each function off that path saves errno
 * itself.
 */
#include <dlfcn.h>

#include "hook/function_names.h"
#include "hook/loader.h"
#include "hook/machine.h"
#include "hook/scan.h"
#include "hook/thread.h"
#include "hook/walk.h"
#include "programs/programs.h"
#include "start/start.h"

typedef void *dlsym_fn(void *handle, const char *name);

static atomic_bool is_constructed, sees_every_init;
static SG_THREAD_LOCAL bool is_scanning;

/* `wait_for_loader` is the real dlsym, or NULL if the loader itself is calling. */
static void scan(dlsym_fn *wait_for_loader)
{
	if (is_scanning)
		return;
	is_scanning = true;
	for (bool is_done = !sg_start() || (!wait_for_loader && sg_libraries_are_only_plain());
	     !is_done;) {
		uint64_t generation = wait_for_loader ? sg_libraries_generation() : 0;

		if (wait_for_loader && sg_libraries_are_scanned(generation))
			break;

		/* Another thread's dlopen may be relocating. The real dlsym waits for it. */
		if (wait_for_loader)
			wait_for_loader(RTLD_DEFAULT, "dlsym");
		is_done = sg_libraries_scan(&sg_start_callbacks, generation);
	}
	is_scanning = false;
}

static void on_init(void)
{
	sees_every_init = sg_loader_is_glibc(); /* on musl, only the shim's own _init calls this */
	scan(NULL);
}

SG_EXPORTED void __gmon_start__(void) __attribute__((alias("on_init")));

__attribute__((constructor)) static void construct(void)
{
	scan(NULL);
	if (sg_start()) {
		sg_walk_watch_forks();

		/* A program built with -pg may export its own. It calls that one by itself. */
		if (!sees_every_init)
			sg_loader_redirect("__gmon_start__", on_init);
	}
	is_constructed = true;
	sg_programs_prepare();
}

static void *find_nothing(void *handle, const char *name)
{
	(void)handle, (void)name;
	return NULL;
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
	bool is_vendors = is_safe && sg_may_be_vendor_function(name);

	if (is_vendors || (is_safe && !sees_every_init))
		scan(real);
	if (is_vendors && !is_scanning && sg_start())
		sg_libraries_check_handle(&sg_start_callbacks, handle);
	return real;
}

/* dlsym knows its caller by the return address, so it must be jumped to, never called. */
SG_EXPORTED_ASSEMBLY(dlsym, SG_ASK_AND_JUMP(sg_before_dlsym));

/* gcc's shared AddressSanitizer would end a program in which any preload comes before it. */
SG_EXPORTED const char *__asan_default_options(void);
SG_EXPORTED const char *__asan_default_options(void)
{
	return "verify_asan_link_order=0";
}
