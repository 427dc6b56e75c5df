/*
 * Opens a library when the installed command first calls into it. `slotgpu run` starts every job,
 * under the job's LD_LIBRARY_PATH, and should neither pay for libraries that only other commands
 * use nor trip over the job's own copies of them. The script `stubs` writes the callers.
 */
#include <dlfcn.h>
#include <errno.h>
#include <stdlib.h>

#include "util/cli.h"
#include "util/preload.h"

struct sg_stub {
	void *target;
	const char *library, *name;
};

void *sg_stub_bind(struct sg_stub *stub);

void *sg_stub_bind(struct sg_stub *stub)
{
	int saved = errno;
	char bundled[PATH_MAX];
	struct sg_error unused;
	bool is_bundled = sg_preload_find_beside(stub->library, bundled, &unused);
	void *library = dlopen(is_bundled ? bundled : stub->library, RTLD_LAZY);
	void *target = library ? dlsym(library, stub->name) : NULL;

	if (!target)
		exit(SG_EXIT(SG_EXIT_FAILURE, "this command needs a working %s: %s", stub->library,
		             dlerror()));
	__atomic_store_n(&stub->target, target, __ATOMIC_RELEASE);
	errno = saved;
	return target;
}
