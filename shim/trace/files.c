/* The libraries, device files and variables of a trace. */
#include <errno.h>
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

static bool concerns_gpus(const char *name)
{
	for (enum sg_vendor vendor = 0; vendor < SG_VENDOR_COUNT; vendor++) {
		const struct sg_vendor_row *row = sg_vendor(vendor);

		for (int i = 0; i < SG_MOST_TRACED_PREFIXES && row->traced_prefixes[i][0]; i++)
			if (sg_skip_prefix(name, row->traced_prefixes[i]))
				return true;
	}
	return false;
}

void sg_trace_object(const struct sg_object *object)
{
	if (!concerns_gpus(object->soname) || !sg_message_is_new(object->path))
		return;
	SG_TRACE("loaded %s from %s", object->soname, object->path);
	SG_EACH_VENDOR(vendor) {
		const struct sg_vendor_row *row = sg_vendor(vendor);

		if ((row->runtime_library[0] && sg_object_is(object, row->runtime_library)) ||
		    (row->opencl_library[0] && sg_object_is(object, row->opencl_library)))
			trace_variables();
	}
}

/* The runtimes open the same files and read the same variables many times. */
static void trace_once(const char *line)
{
	if (sg_message_is_new(line))
		SG_TRACE("%s", line);
}

static void trace_open(const char *path, int fd, bool is_denied)
{
	SG_KEEP_ERRNO;
	char line[SG_MESSAGE_SIZE];

	if (*path != '/' || !concerns_gpus(path))
		return;
	SG_FORMAT(line, "open %s: %s", path,
	          fd >= 0     ? "ok"
	          : is_denied ? "denied, as it is not in the slot"
	                      : strerror(errno));
	trace_once(line);
}

static void trace_getenv(const char *name, const char *given)
{
	SG_KEEP_ERRNO;
	const char *held = getenv(name);
	char line[2 * SG_MESSAGE_SIZE] = "";

	if (given != held)
		SG_FORMAT(line, "the runtime reads %s, which %s%s%s, and gets \"%s\"", name,
		          held ? "holds \"" : "is not set", held ?: "", held ? "\"" : "",
		          given ?: "");
	else if (held && concerns_gpus(name))
		SG_FORMAT(line, "the runtime reads %s, which holds \"%s\"", name, held);
	if (line[0])
		trace_once(line);
}

void sg_trace_start(const char *destination)
{
	if (!(sg_traced_to = strdup(destination)))
		return;
	sg_view_on_open = trace_open;
	sg_view_on_getenv = trace_getenv;
}
