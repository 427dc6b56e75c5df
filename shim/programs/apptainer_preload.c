/* Apptainer's --env and --env-file override its variables, so the shim has to go into them too. */
#include <fcntl.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "core/base/system.h"
#include "core/setup/environment.h"
#include "programs/programs.h"

#define ASSIGNMENT "LD_PRELOAD="

/* `list` is NAME=value,... Returns NULL where it needs no change. */
static char *extend_assignments(const char *list, const char *library)
{
	const char *found = strstr(list, ASSIGNMENT);
	struct sg_buffer longer = {0};

	while (found && found != list && found[-1] != ',')
		found = strstr(found + 1, ASSIGNMENT);
	if (!found || strstr(found, "libslotgpu.so"))
		return NULL;
	found += strlen(ASSIGNMENT);
	sg_buffer_add(&longer, "%.*s%s%s%s", (int)(found - list), list, library,
	              *found && *found != ',' ? ":" : "", found);
	return sg_buffer_take(&longer);
}

/*
 * Apptainer runs the file as a shell script. Returns a copy with one more line, or -1 where the
 * file can stay. A pipe is always copied, since reading it has emptied it.
 */
static int copy_script(const char *path, const char *library)
{
	SG_AUTO_CLOSE int original = open(path, O_PATH | O_CLOEXEC);
	SG_AUTO_FREE char *text = sg_read_file(path, NULL);
	bool sets_preload = text && strstr(text, "LD_PRELOAD");
	struct sg_buffer script = {0};
	struct stat status;

	if (!text || (!sets_preload && sg_stat_fd(original, &status) && S_ISREG(status.st_mode)))
		return -1;
	sg_buffer_add(&script, "%s\n", text);
	if (sets_preload)
		sg_buffer_add(&script, ASSIGNMENT "'%s'\"${LD_PRELOAD:+:$LD_PRELOAD}\"\n", library);

	SG_AUTO_FREE char *longer = sg_buffer_take(&script);
	int copy = longer ? (int)syscall(SYS_memfd_create, "env-file", 0) : -1;

	if (copy >= 0)
		sg_write_quietly(copy, longer, strlen(longer));
	return copy;
}

/* `list` is PATH,... */
static char *extend_files(const char *list, const char *library)
{
	SG_AUTO_FREE char *paths = strdup(list);
	struct sg_buffer copies = {.failed = !paths};
	char *rest = paths;

	for (const char *path; (path = sg_strsep(&rest, ","));) {
		int copy = copy_script(path, library);

		if (copy < 0)
			sg_buffer_add(&copies, "%s%s", path, rest ? "," : "");
		else
			sg_buffer_add(&copies, "/proc/self/fd/%d%s", copy, rest ? "," : "");
	}
	return sg_buffer_take(&copies);
}

static void extend_option(const struct sg_apptainer_call *call, const char *name,
                          char *(*extend)(const char *, const char *), const char *library)
{
	for (char **word = call->options; word < call->options_end; word++) {
		const char *rest = sg_skip_prefix(*word, name);

		if (!rest || (*rest ? *rest != '=' : ++word == call->options_end))
			continue;

		const char *value = *rest ? rest + 1 : *word;
		SG_AUTO_FREE char *extended = extend(value, library);
		struct sg_buffer whole = {.failed = !extended};

		sg_buffer_add(&whole, "%.*s%s", (int)(value - *word), *word, extended ?: "");
		*word = sg_buffer_take(&whole) ?: *word;
	}
}

void sg_apptainer_keep_preload(const struct sg_apptainer_call *call, const char *library,
                               struct sg_buffer *changes)
{
	const char *files = sg_env_setting(environ, "APPTAINER_ENV_FILE")
	                            ?: sg_env_setting(environ, "SINGULARITY_ENV_FILE");
	SG_AUTO_FREE char *copies = files ? extend_files(files, library) : NULL;

	extend_option(call, "--env", extend_assignments, library);
	extend_option(call, "--env-file", extend_files, library);
	if (copies) {
		sg_environment_note(changes, "APPTAINER_", "ENV_FILE", copies);
		sg_environment_note(changes, "SINGULARITY_", "ENV_FILE", copies);
	}
}
