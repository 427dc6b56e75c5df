#include "enumerate.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <link.h>
#include <string.h>
#include <unistd.h>

#include "core/base/text.h"

static int output;
static void *library;
static struct sg_query_status status;

/* The shim finds this by its name, and calls it if it cannot confine the runtime. */
__attribute__((visibility("default"))) void slotgpu_hooks_failed(void);
void slotgpu_hooks_failed(void)
{
	status.hooks_failed = true;
}

/* glibc and musl both put the name of the file that they miss right before these words. */
static bool says_absent(const char *error, const char *name)
{
	const char *rest = strstr(error, name);

	rest = rest ? rest + strlen(name) : "";
	return sg_skip_prefix(rest, ": cannot open shared object file: No such") ||
	       sg_skip_prefix(rest, ": No such");
}

static bool load(const char *const *names)
{
	struct link_map *object;

	for (; *names && !(library = dlopen(*names, RTLD_LAZY | RTLD_LOCAL)); names++) {
		const char *error = dlerror();

		if (error && !status.load_error[0] && !says_absent(error, *names))
			SG_COPY(status.load_error, error);
	}
	if (library && dlinfo(library, RTLD_DI_LINKMAP, &object) == 0)
		SG_COPY(status.library, object->l_name);
	return library != NULL;
}

static int note_companion(struct dl_phdr_info *object, size_t size, void *unused)
{
	(void)size, (void)unused;
	if (strstr(object->dlpi_name, "/libhsa-runtime64."))
		SG_COPY(status.rocr, object->dlpi_name);
	if (strstr(object->dlpi_name, "/libamd_comgr."))
		SG_COPY(status.comgr, object->dlpi_name);
	return 0;
}

void *sg_runtime_function(const char *name)
{
	return dlsym(library, name);
}

void *sg_runtime_rocr_function(const char *name)
{
	void *rocr = dlopen("libhsa-runtime64.so.1", RTLD_LAZY | RTLD_NOLOAD);

	return rocr ? dlsym(rocr, name) : NULL;
}

bool sg_runtime_keep_failure(const char *call, int code)
{
	if (code && !status.code) {
		SG_COPY(status.failed_call, call);
		status.code = code;
	}
	return code == 0;
}

const char *sg_runtime_call_for_text(const char *name, int code)
{
	const char *(*function)(int) = (const char *(*)(int))sg_runtime_function(name);

	return function ? function(code) : NULL;
}

static void send_message(struct sg_query_message message)
{
	if (write(output, &message, sizeof message) < 0)
		_exit(1);
}

void sg_runtime_report(const struct sg_runtime_device *found)
{
	send_message((struct sg_query_message){.found = *found});
}

void sg_runtime_enumerate(const struct sg_runtime *runtime, int parent)
{
	output = parent;
	fcntl(output, F_SETFD, FD_CLOEXEC);
	if (load(runtime->libraries)) {
		dl_iterate_phdr(note_companion, NULL);
		send_message((struct sg_query_message){.is_status = true, .status = status});
		runtime->enumerate();
		dl_iterate_phdr(note_companion, NULL);
	}
	if (status.code == SG_NO_SUCH_FUNCTION)
		SG_COPY(status.code_name, "no such function");
	else if (status.code && runtime->name_code)
		SG_COPY(status.code_name, runtime->name_code(status.code));
	status.end = SG_ANSWERED;
	send_message((struct sg_query_message){.is_status = true, .status = status});
	_exit(0);
}
