#include "util/cli.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "core/base/choices.h"
#include "core/base/text.h"
#include "core/gpu/discover.h"

/* Tells a preloaded shim that this process is not a job. */
__attribute__((visibility("default"))) extern const char slotgpu_command;
const char slotgpu_command = 1;

const char *sg_command_file = "/proc/self/exe";

void sg_complain(const char *format, ...)
{
	char text[2 * SG_MESSAGE_SIZE];
	va_list args;

	va_start(args, format);
	vsnprintf(text, sizeof text, format, args);
	va_end(args);
	sg_make_printable(text);
	fflush(stdout);
	fprintf(stderr, "slotgpu: %s\n", text);
}

void *sg_or_die(void *allocated)
{
	if (!allocated)
		exit(SG_EXIT(SG_EXIT_FAILURE, "out of memory"));
	return allocated;
}

char *sg_text_v(const char *format, va_list args)
{
	char *text;

	return sg_or_die(vasprintf(&text, format, args) < 0 ? NULL : text);
}

char *sg_text(const char *format, ...)
{
	va_list args;

	va_start(args, format);
	char *text = sg_text_v(format, args);
	va_end(args);
	return text;
}

void sg_gpus_append(struct sg_gpus *gpus, const struct sg_gpu *gpu)
{
	if (!sg_gpus_add(gpus, gpu))
		sg_or_die(NULL);
}

void sg_gpus_append_all(struct sg_gpus *gpus, const struct sg_gpus *more)
{
	SG_EACH_GPU(gpu, more)
		sg_gpus_append(gpus, gpu);
}

void sg_gpus_discover(struct sg_gpus *gpus)
{
	if (!sg_discover("", gpus))
		sg_or_die(NULL);
}

static void explain_unknown(const struct sg_command *command, const char *word,
                            const struct option *options)
{
	char typed[64];
	struct sg_nearest nearest = {.typed = typed};

	SG_COPY(typed, word + strspn(word, "-"));
	typed[strcspn(typed, "=")] = '\0';
	for (; options->name; options++)
		sg_nearest_offer(&nearest, options->name);
	if (!nearest.distance && strchr(word, '='))
		sg_complain("--%s takes no value", nearest.best);
	else
		sg_complain("%s has no option %s; did you mean --%s? See `slotgpu %s --help`",
		            command->name, word, nearest.best, command->name);
}

int sg_next_option(const struct sg_command *command, int argc, char **argv, const char *letters,
                   const struct option *options)
{
	int before = optind;

	opterr = 0;

	int option = getopt_long(argc, argv, letters, options, NULL);

	if (option == 'h') {
		fputs(command->help, stdout);
		exit(sg_finish_output(SG_EXIT_OK));
	}
	if (option == ':')
		return SG_EXIT(SG_OPTION_WRONG, "%s needs a value; see `slotgpu %s --help`",
		               argv[optind - 1], command->name);
	if (option == SG_OPTION_WRONG) /* inside a group of letters, optind has not moved */
		explain_unknown(command, argv[optind > before ? optind - 1 : optind], options);
	return option;
}

bool sg_option_count(const char *option, int most, int *count)
{
	return (sg_parse_int(optarg, count) && *count >= 1 && *count <= most) ||
	       SG_EXIT(false, "%s takes a whole number from 1 to %d, not '%s'", option, most,
	               optarg);
}

bool sg_expect_no_options(const struct sg_command *command, int argc, char **argv)
{
	static const struct option options[] = {SG_HELP_OPTION, {0}};

	return sg_next_option(command, argc, argv, ":h", options) == SG_OPTION_END &&
	       (optind == argc ||
	        SG_EXIT(false, "%s takes no argument, but got '%s'", command->name, argv[optind]));
}

int sg_run_member(const struct sg_command *group, const struct sg_command *const *members, int argc,
                  char **argv)
{
	const char *names[16] = {0};
	bool wants_help =
		argc > 1 && (strcmp(argv[1], "--help") == 0 || strcmp(argv[1], "-h") == 0);
	struct sg_error error;

	if (argc < 2 || wants_help) {
		fputs(group->help, wants_help ? stdout : stderr);
		return wants_help ? SG_EXIT_OK : SG_EXIT_USAGE;
	}
	for (size_t i = 0; members[i] && i + 1 < SG_COUNT(names); i++)
		names[i] = members[i]->name + strlen(group->name) + 1;

	int chosen = sg_choose("command", argv[1], names, &error);

	return chosen < 0 ? SG_EXIT(SG_EXIT_USAGE, "%s", error.text)
	                  : members[chosen]->run(argc - 1, argv + 1);
}

int sg_finish_output(int status)
{
	if (fflush(stdout) == 0 && !ferror(stdout))
		return status;
	return SG_EXIT(SG_EXIT_FAILURE, "cannot write to standard output: %s", strerror(errno));
}
