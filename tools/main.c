/* The slotgpu command: picks the subcommand. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "core/base/choices.h"
#include "core/base/text.h"
#include "util/cli.h"

/* The linker gathers what SG_COMMAND registers. */
extern const struct sg_command *commands[] __asm__("__start_sg_commands");
extern const struct sg_command *commands_end[] __asm__("__stop_sg_commands");

static size_t count_commands(void)
{
	return ((uintptr_t)commands_end - (uintptr_t)commands) / sizeof(void *);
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
		fprintf(out, "  %-7s %s\n", commands[i]->name, commands[i]->summary);
	fputs("\n`slotgpu COMMAND --help` describes one, and `slotgpu --version` prints the version.\n"
	      "\nExample: slotgpu run --gpus 0 -- ./train\n",
	      out);
}

int main(int argc, char **argv)
{
	const char *names[count_commands() + 1];
	struct sg_error error;

	qsort(commands, count_commands(), sizeof(void *), by_name);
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
		puts("slotgpu " SG_VERSION);
		return sg_finish_output(SG_EXIT_OK);
	}
	for (size_t i = 0; i < count_commands(); i++)
		names[i] = commands[i]->name;

	int chosen = sg_choose("command", argv[1], names, &error);

	if (chosen < 0)
		return SG_EXIT(SG_EXIT_USAGE, "%s", error.text);
	return sg_finish_output(commands[chosen]->run(argc - 1, argv + 1));
}
