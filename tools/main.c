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
	static const char *const titles[SG_COMMAND_GROUP_COUNT] = {
		[SG_FOR_OWNERS] = "For the owner of a job",
		[SG_FOR_WATCHERS] = "For those who watch a node or a pool",
		[SG_FOR_ADMINS] = "For the admin of a node"};

	fputs("usage: slotgpu COMMAND [OPTION]...\n"
	      "Shows each batch job only its slot's GPUs, and records what it used.\n",
	      out);
	for (enum sg_command_group group = 0; group < SG_COMMAND_GROUP_COUNT; group++) {
		fprintf(out, "\n%s:\n", titles[group]);
		for (size_t i = 0; i < count_commands(); i++)
			if (sg_commands[i]->group == group)
				fprintf(out, "  %-7s %s\n", sg_commands[i]->name,
				        sg_commands[i]->summary);
	}
	fputs("\n`slotgpu help COMMAND` describes one, and `slotgpu --version` shows the version.\n"
	      "\nExample: slotgpu run --gpus 0 -- ./train\n",
	      out);
}

static bool is_help(const char *word)
{
	return strcmp(word, "--help") == 0 || strcmp(word, "-h") == 0 || strcmp(word, "help") == 0;
}

static bool has_members(const char *name)
{
	for (size_t i = 0; i < count_commands(); i++)
		if (strcmp(sg_commands[i]->name, name) == 0)
			return sg_commands[i]->members;
	return false;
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
	if (is_help(argv[1]) && (argc == 2 || is_help(argv[2]))) {
		print_help(stdout);
		return sg_finish_output(SG_EXIT_OK);
	}

	/* `help condor config` becomes `condor config --help`. */
	if (is_help(argv[1])) {
		argv[1] = argv[2];
		argv[2] = argc > 3 && has_members(argv[1]) ? argv[3] : "--help";
		if (argc > 3)
			argv[3] = "--help";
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
