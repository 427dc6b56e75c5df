/* slotgpu-main: picks the subcommand. front.c executes it. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "util/cli.h"

static size_t count_commands(void)
{
	return ((uintptr_t)sg_commands_end - (uintptr_t)sg_commands) / sizeof(void *);
}

static int by_name(const void *a, const void *b)
{
	return strcmp((*(const struct sg_command *const *)a)->name,
	              (*(const struct sg_command *const *)b)->name);
}

static void print_help(FILE *out)
{
	fputs("usage: slotgpu COMMAND [OPTION]...\n"
	      "Shows each batch job only its slot's GPUs, and records what it used.\n\n",
	      out);
	for (size_t i = 0; i < count_commands(); i++)
		fprintf(out, "  %-7s %s\n", sg_commands[i]->name, sg_commands[i]->summary);
	fputs("\n`slotgpu COMMAND --help` describes one, and `slotgpu --version` prints the version.\n"
	      "\nExample: slotgpu run --gpus 0 -- ./train\n",
	      out);
}

int main(int argc, char **argv)
{
	const char *names[count_commands() + 1];

	sg_command_file = argv[0];
	qsort(sg_commands, count_commands(), sizeof(void *), by_name);
	names[count_commands()] = NULL;
	if (argc < 2) {
		print_help(stderr);
		return SG_EXIT_USAGE;
	}
	if (strcmp(argv[1], "--help") == 0 || strcmp(argv[1], "-h") == 0 ||
	    strcmp(argv[1], "help") == 0) {
		print_help(stdout);
		return sg_finish_output(SG_EXIT_OK);
	}
	if (strcmp(argv[1], "--version") == 0) {
		printf("slotgpu %s\n", sg_version);
		return sg_finish_output(SG_EXIT_OK);
	}
	for (size_t i = 0; i < count_commands(); i++)
		names[i] = sg_commands[i]->name;
	return sg_command_run(sg_commands[sg_choose_or_die("command", argv[1], names)], argc - 1,
	                      argv + 1);
}
