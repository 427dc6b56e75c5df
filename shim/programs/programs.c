#include "programs/programs.h"

#include <errno.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "core/base/system.h"
#include "core/base/text.h"
#include "core/scheduler/discovery_fault.h"
#include "hook/loader.h"
#include "job/job.h"

/* program_invocation_short_name, by a name that every process takes less time to look up. */
extern const char *__progname;

char **sg_program_arguments(int *count)
{
	size_t size, room = SG_SPARE_ARGUMENTS + 2;
	SG_AUTO_FREE char *line = sg_read_file("/proc/self/cmdline", &size);

	for (size_t i = 0; line && i < size; i++)
		room += !line[i];

	char **arguments = line ? calloc(1, room * sizeof *arguments + size + 1) : NULL;

	if (!arguments)
		return NULL;

	char *text = memcpy(arguments + room, line, size);

	*count = 0;
	for (char *next = text; next < text + size; next += strlen(next) + 1)
		arguments[(*count)++] = next;
	return arguments;
}

/* The link is resolved first, or else the process would be named "exe". */
void sg_program_restart(char *const *arguments, char *const *env)
{
	char path[PATH_MAX] = "";

	if (readlink("/proc/self/exe", path, sizeof path - 1) > 0)
		execve(path, arguments, env);
}

static bool is_named(const char *name, const char *wanted)
{
	const char *rest = sg_skip_prefix(name, wanted);

	return rest && !*rest;
}

void sg_programs_prepare(void)
{
	const char *name = __progname ?: "";
	bool is_discovery = is_named(name, SG_DISCOVERY_PROGRAM),
	     is_smi = is_named(name, "nvidia-smi");

	if (!(is_discovery || is_smi || is_named(name, "apptainer") ||
	      is_named(name, "singularity")) ||
	    sg_loader_has_earlier_shim())
		return;

	SG_KEEP_ERRNO;

	if (sg_job_marker_text() ? !sg_job_is_on() : !is_discovery || sg_is_privileged())
		return;
	if (is_discovery)
		sg_discovery_repair();
	else if (is_smi)
		sg_nvidia_smi_prepare();
	else
		sg_apptainer_prepare();
}
