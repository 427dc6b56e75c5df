/*
 * bin/slotgpu. `run` starts every job, under the job's LD_LIBRARY_PATH, so it should neither pay
 * for the other commands' libraries nor load the job's copies of them. This program has only `run`,
 * and executes slotgpu-main for everything else.
 */
#include <argz.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "core/base/system.h"
#include "util/cli.h"
#include "util/preload.h"

static int execute_main(int argc, char **argv)
{
	size_t size = 0;
	SG_AUTO_FREE char *line = sg_read_file("/proc/self/cmdline", &size);
	int count = line ? (int)argz_count(line, size) : 0;
	char *words[count + 1], front[PATH_MAX], program[PATH_MAX];
	struct sg_error error;

	/* After `ld.so OPTION... slotgpu`, slotgpu-main gets that loader and those options too. */
	int loader_words = count - argc;

	if (loader_words > 0) {
		argz_extract(line, size, words);
		sg_command_file = words[loader_words];
		words[loader_words] = program;
	}
	if (!sg_find_installed("slotgpu-main", program, &error))
		return SG_EXIT(SG_EXIT_FAILURE, "%s", error.text);
	argv[0] = realpath(sg_command_file, front) ?: program;
	if (loader_words > 0)
		execv("/proc/self/exe", words);
	else
		execv(program, argv);
	return SG_EXIT(SG_EXIT_FAILURE, "cannot run %s: %s; install slotgpu again", program,
	               strerror(errno));
}

int main(int argc, char **argv)
{
	for (const struct sg_command **each = sg_commands; argc > 1 && each != sg_commands_end;
	     each++)
		if (strcmp(argv[1], (*each)->name) == 0)
			return sg_command_run(*each, argc - 1, argv + 1);
	return execute_main(argc, argv);
}
