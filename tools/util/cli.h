/* What every subcommand shares: its entry point, exit statuses, messages and option errors. */
#ifndef SG_TOOLS_UTIL_CLI_H
#define SG_TOOLS_UTIL_CLI_H

#include <getopt.h>
#include <stdarg.h>
#include <stddef.h>

#include "core/base/error.h"
#include "core/gpu/gpu.h"

enum { SG_EXIT_OK = 0, SG_EXIT_FAILURE = 1, SG_EXIT_USAGE = 2 };

struct sg_command {
	const char *name, *summary, *help;
	int (*run)(int argc, char **argv); /* argv[0] is the subcommand's name */
};

/* Defines and registers a subcommand: SG_COMMAND(variable) = {...}; */
#define SG_COMMAND(variable)                                               \
	static const struct sg_command variable;                           \
	static const struct sg_command *variable##_entry                   \
		__attribute__((section("sg_commands"), used)) = &variable; \
	static const struct sg_command variable

/* The subcommands that are linked into this program, as the linker gathers them. */
extern const struct sg_command *sg_commands[] __asm__("__start_sg_commands");
extern const struct sg_command *sg_commands_end[] __asm__("__stop_sg_commands");

/* A path to the program that the user ran. bin/slotgpu passes its own to slotgpu-main. */
extern const char *sg_command_file;

/* The Makefile writes its definition. */
extern const char sg_version[];

/* Runs the member that argv[1] names, such as "config" of "condor". The list ends in NULL. */
int sg_run_member(const struct sg_command *group, const struct sg_command *const *members, int argc,
                  char **argv);

/* Prints "slotgpu: ..." as one line on standard error. */
void sg_complain(const char *format, ...) SG_PRINTF(1);

/* The same, as an expression with that exit status. */
#define SG_EXIT(status, ...) (sg_complain(__VA_ARGS__), (status))

/* Ends the program if the pointer is NULL. */
void *sg_or_die(void *allocated);

/* As asprintf, but they return the text, and end the program if memory runs out. */
char *sg_text(const char *format, ...) SG_PRINTF(1);
char *sg_text_v(const char *format, va_list args);

/* As sg_gpus_add and sg_discover, but these end the program if memory runs out. */
void sg_gpus_append(struct sg_gpus *gpus, const struct sg_gpu *gpu);
void sg_gpus_append_all(struct sg_gpus *gpus, const struct sg_gpus *more);
void sg_gpus_discover(struct sg_gpus *gpus);

#define SG_AUTO_GPUS __attribute__((cleanup(sg_gpus_free)))

#define SG_OPTION_END (-1)
#define SG_OPTION_WRONG '?'

/*
 * As getopt_long. Answers --help by itself, and explains a wrong option before it returns
 * SG_OPTION_WRONG. `letters` starts with "+:" or ":".
 */
int sg_next_option(const struct sg_command *command, int argc, char **argv, const char *letters,
                   const struct option *options);

/* Reads optarg as a whole number from 1 to `most`, or explains why not. */
bool sg_option_count(const char *option, int most, int *count);

/* For a command that takes nothing but --help. */
bool sg_expect_no_options(const struct sg_command *command, int argc, char **argv);

#define SG_HELP_OPTION                         \
	{                                      \
		"help", no_argument, NULL, 'h' \
	}

/* Turns a failed write to standard output into a failure. */
int sg_finish_output(int status);

#endif
