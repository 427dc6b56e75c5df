/* What every subcommand shares: its entry point, exit statuses, messages and option errors. */
#pragma once

#include <getopt.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdio.h>
#include <string.h>

#include "core/base/error.h"
#include "core/base/system.h"
#include "core/base/text.h"
#include "core/gpu/gpu.h"

enum { SG_EXIT_OK = 0, SG_EXIT_FAILURE = 1, SG_EXIT_USAGE = 2 };

/* Who uses a command. The help groups them so. */
enum sg_command_group { SG_FOR_OWNERS, SG_FOR_WATCHERS, SG_FOR_ADMINS, SG_COMMAND_GROUP_COUNT };

struct sg_command {
	const char *name, *summary, *help;
	enum sg_command_group group;
	int (*run)(int argc, char **argv); /* argv[0] is the subcommand's name */

	/* In place of `run`: the commands under it, such as "condor config", up to a NULL. */
	const struct sg_command *const *members;

	const char *letters; /* for getopt, if not ":h" */
	int usage_status;    /* if not SG_EXIT_USAGE */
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

/* Runs the command, or the member of it that argv[1] names. Returns the exit status. */
int sg_command_run(const struct sg_command *command, int argc, char **argv);

/* Prints "slotgpu: ..." as one line on standard error. */
void sg_complain(const char *format, ...) SG_PRINTF(1);

/* The same, as an expression with that exit status. */
#define SG_EXIT(status, ...) (sg_complain(__VA_ARGS__), (status))

/* The same for a mistake on the command line. Ends the program with the command's usage status. */
_Noreturn void sg_usage_error(const char *format, ...) SG_PRINTF(1);

/* Ends the program if the pointer is NULL. */
void *sg_or_die(void *allocated);

/* As asprintf, but it returns the text, and ends the program if memory runs out. */
char *sg_text(const char *format, ...) SG_PRINTF(1);

/* The same, for the arguments after `format` of the function that this is in. */
#define SG_TEXT_OF(format)                                      \
	({                                                      \
		va_list args_;                                  \
		char *text_;                                    \
		va_start(args_, format);                        \
		int length_ = vasprintf(&text_, format, args_); \
		va_end(args_);                                  \
		(char *)sg_or_die(length_ < 0 ? NULL : text_);  \
	})

/* `part` is each piece of the text in turn, as sg_strsep cuts it. It lasts only for the loop. */
#define SG_EACH_PART(part, text, separators)                                                       \
	for (char *part##_copy SG_AUTO_FREE = sg_or_die(strdup(text)), *part##_rest = part##_copy, \
	                       *part;                                                              \
	     ((part) = sg_strsep(&part##_rest, separators));)

/* As sg_gpus_add and sg_discover, but these end the program if memory runs out. */
void sg_gpus_append(struct sg_gpus *gpus, const struct sg_gpu *gpu);
void sg_gpus_append_all(struct sg_gpus *gpus, const struct sg_gpus *more);
void sg_gpus_discover(struct sg_gpus *gpus);

/* Their ids with ", " between them, or "none". The caller frees it. */
char *sg_gpus_ids(const struct sg_gpus *gpus);

#define SG_AUTO_GPUS __attribute__((cleanup(sg_gpus_free)))

/* A long option. A list of them ends in {0}, and need not have --help. */
struct sg_option {
	const char *name;
	bool *flag;        /* becomes true */
	const char **text; /* gets the value */
	int *count, most;  /* gets the value, a whole number from 1 to `most` */
	int key, has_arg;  /* as in getopt, for an option that the command handles itself */
	bool repeats;      /* each value counts; else a second one that differs is a usage error */
};

/*
 * Stores options up to the next one that has a key, and returns that key; or 0 after the last.
 * Answers --help by itself, and a wrong option is a usage error.
 */
int sg_next_option(int argc, char **argv, const struct sg_option *options);

#define SG_MOST_OPTIONS 32

/* Set the first two; the rest starts as zeros. */
struct sg_option_scan {
	__typeof__(getopt_long) *next;
	bool takes_last; /* of an option's two values, and says so, where a failure would cost more
	                  */
	const char *values[SG_MOST_OPTIONS];
};

/* Reads one option with getopt_long or its like, and leaves a wrong one to the caller. */
int sg_scan_option(struct sg_option_scan *scan, int argc, char **argv,
                   const struct sg_option *options);

/* For after the last option. */
void sg_expect_no_argument(int argc, char **argv);

#define SG_NO_OPTIONS ((const struct sg_option[]){{0}})

/* optarg as a whole number from 1 to `most`. Anything else is a usage error. */
int sg_option_count(const char *option, int most);

/* The same for --divide or --repeat, of which only one may be given. `shares` starts as 0. */
void sg_option_shares(bool divides, int most, int *shares);

/* As sg_choose, but any other word is a usage error. */
int sg_choose_or_die(const char *what, const char *typed, const char *const *words);

/* Turns a failed write to standard output into a failure. */
int sg_finish_output(int status);
