/* The libraries, device files and variables of a trace. */
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "core/base/system.h"
#include "core/base/text.h"
#include "job/message.h"
#include "job/view/view.h"
#include "trace/trace.h"

const char *sg_traced_to;

/* HIP reads these without getenv, so they are shown as it loads. */
static void trace_variables(void)
{
	for (int i = 0; i < SG_VARIABLE_COUNT; i++) {
		const char *value = sg_env_get(environ, sg_variable_names[i]);

		if (value)
			SG_TRACE("%s holds \"%s\"", sg_variable_names[i], value);
	}
}

void sg_trace_object(const struct sg_object *object)
{
	static const char stems[][16] = {"libcuda",      "libnvidia-", "libamdhip",     "libamdocl",
	                                 "libamd_comgr", "libhsa",     "libdrm_amdgpu", "libOpenCL",
	                                 "libpocl",      "libRusticl", "libigdrcl"};

	for (size_t i = 0; i < SG_COUNT(stems); i++) {
		if (!sg_skip_prefix(object->soname, stems[i]) || !sg_message_is_new(object->path))
			continue;
		SG_TRACE("loaded %s from %s", object->soname, object->path);
		if (sg_skip_prefix(object->soname, "libamdhip") ||
		    sg_skip_prefix(object->soname, "libamdocl"))
			trace_variables();
	}
}

/* What a vendor's imports would be without the trace. */
static struct imports {
	int (*open)(const char *path, int flags, mode_t mode);
	int (*openat)(int from, const char *path, int flags, mode_t mode);
	char *(*getenv)(const char *name);
} inner[SG_AMD + 1];

/* The runtimes open the same files and read the same variables many times. */
static void trace_once(const char *line)
{
	if (sg_message_is_new(line))
		SG_TRACE("%s", line);
}
static int note_open(enum sg_vendor vendor, const char *path, int fd)
{
	char line[SG_MESSAGE_SIZE];
	int saved = errno;

	if (!path || !(sg_skip_prefix(path, "/dev/nvidia") || sg_skip_prefix(path, "/dev/kfd") ||
	               sg_skip_prefix(path, "/dev/dri/")))
		return fd;
	SG_FORMAT(line, "open %s: %s", path,
	          fd >= 0 ? "ok"
	          : inner[vendor].open && sg_view_denies(vendor, path)
	                  ? "denied, as it is not in the slot"
	                  : strerror(saved));
	trace_once(line);
	errno = saved;
	return fd;
}

static char *read_variable(enum sg_vendor vendor, const char *name)
{
	char *held = getenv(name),
	     *given = inner[vendor].getenv ? inner[vendor].getenv(name) : held;
	char line[2 * SG_MESSAGE_SIZE] = "";

	if (given != held)
		SG_FORMAT(line, "the runtime reads %s, which %s%s%s, and gets \"%s\"", name,
		          held ? "holds \"" : "is not set", held ?: "", held ? "\"" : "",
		          given ?: "");
	else if (held && (sg_skip_prefix(name, "CUDA_") || sg_skip_prefix(name, "HSA_") ||
	                  sg_skip_prefix(name, "ROCR_")))
		SG_FORMAT(line, "the runtime reads %s, which holds \"%s\"", name, held);
	if (line[0])
		trace_once(line);
	return given;
}

#define DEFINE_IMPORTS(prefix, vendor)                                                      \
	static int prefix##_open(const char *path, int flags, mode_t mode)                  \
	{                                                                                   \
		return note_open(vendor, path,                                              \
		                 inner[vendor].open ? inner[vendor].open(path, flags, mode) \
		                                    : open(path, flags, mode));             \
	}                                                                                   \
	static int prefix##_openat(int from, const char *path, int flags, mode_t mode)      \
	{                                                                                   \
		return note_open(vendor, path,                                              \
		                 inner[vendor].openat                                       \
		                         ? inner[vendor].openat(from, path, flags, mode)    \
		                         : openat(from, path, flags, mode));                \
	}                                                                                   \
	static char *prefix##_getenv(const char *name)                                      \
	{                                                                                   \
		return read_variable(vendor, name);                                         \
	}

DEFINE_IMPORTS(nvidia, SG_NVIDIA)
DEFINE_IMPORTS(amd, SG_AMD)

void *sg_trace_import(const struct sg_library *library, const char *name, void *below)
{
	bool is_amd = library->import == sg_view_amd_import;
	struct imports *imports = &inner[is_amd ? SG_AMD : SG_NVIDIA];
	void **kept =
		sg_view_choose_import(name, &imports->open, &imports->openat, &imports->getenv);

	if (!kept)
		return below;
	*kept = below;
	return is_amd ? sg_view_choose_import(name, amd_open, amd_openat, amd_getenv)
	              : sg_view_choose_import(name, nvidia_open, nvidia_openat, nvidia_getenv);
}
