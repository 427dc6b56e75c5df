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

#define FIRST_WITHOUT_KEY 256

static const struct sg_command *running = &(const struct sg_command){0};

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

void sg_usage_error(const char *format, ...)
{
	char *text = SG_TEXT_OF(format);

	sg_complain("%s", text);
	free(text);
	exit(running->usage_status ?: SG_EXIT_USAGE);
}

void *sg_or_die(void *allocated)
{
	if (!allocated)
		exit(SG_EXIT(SG_EXIT_FAILURE, "out of memory"));
	return allocated;
}

char *sg_text(const char *format, ...)
{
	return SG_TEXT_OF(format);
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

char *sg_gpus_ids(const struct sg_gpus *gpus)
{
	struct sg_buffer list = {0};

	SG_EACH_GPU(gpu, gpus)
		sg_buffer_add(&list, "%s%s", list.length ? ", " : "", gpu->id);
	if (!list.length)
		sg_buffer_add(&list, "none");
	return sg_or_die(sg_buffer_take(&list));
}

static _Noreturn void show_help(void)
{
	fputs(running->help, stdout);
	exit(sg_finish_output(SG_EXIT_OK));
}

static _Noreturn void explain_unknown(const char *word, const struct sg_option *options)
{
	char typed[64];
	struct sg_nearest nearest = {.typed = typed};

	SG_COPY(typed, word + strspn(word, "-"));
	typed[strcspn(typed, "=")] = '\0';
	for (; options->name; options++)
		sg_nearest_offer(&nearest, options->name);
	sg_nearest_offer(&nearest, "help");
	if (!nearest.best)
		sg_usage_error("%s has no option %s; see `slotgpu %s --help`", running->name, word,
		               running->name);
	if (!nearest.distance && strchr(word, '='))
		sg_usage_error("--%s takes no value", nearest.best);
	sg_usage_error("%s has no option %s; did you mean --%s? See `slotgpu %s --help`",
	               running->name, word, nearest.best, running->name);
}

int sg_option_count(const char *option, int most)
{
	int count;

	if (!sg_parse_int(optarg, &count) || count < 1 || count > most)
		sg_usage_error("%s takes a whole number from 1 to %d, not '%s'", option, most,
		               optarg);
	return count;
}

void sg_option_shares(bool divides, int most, int *shares)
{
	if (*shares)
		sg_usage_error("give only one --divide or --repeat");
	*shares = sg_option_count(divides ? "--divide" : "--repeat", most);
}

static void check_repeat(struct sg_option_scan *scan, const struct sg_option *option, int place)
{
	const char *before = scan->values[place], *value = optarg ?: "";

	scan->values[place] = value;
	if (!before || option->repeats || strcmp(before, value) == 0)
		return;
	if (!scan->takes_last)
		sg_usage_error("--%s is given twice, as '%s' and '%s'; give it once", option->name,
		               before, value);
	sg_complain("-%s is given twice, so '%s' takes the place of '%s'", option->name, value,
	            before);
}

static void store(struct sg_option_scan *scan, const struct sg_option *option, int place)
{
	char word[32];

	SG_FORMAT(word, "--%s", option->name);
	if (option->text || option->count || option->has_arg)
		check_repeat(scan, option, place);
	if (option->flag)
		*option->flag = true;
	if (option->text)
		*option->text = optarg;
	if (option->count)
		*option->count = sg_option_count(word, option->most);
}

int sg_scan_option(struct sg_option_scan *scan, int argc, char **argv,
                   const struct sg_option *options)
{
	struct option table[SG_MOST_OPTIONS + 2] = {0};
	int count = 0;

	for (const struct sg_option *each = options; each->name && count < SG_MOST_OPTIONS;
	     each++, count++)
		table[count] = (struct option){
			each->name, each->text || each->count ? required_argument : each->has_arg,
			NULL, each->key ?: FIRST_WITHOUT_KEY + count};
	table[count] = (struct option){"help", no_argument, NULL, 'h'};
	opterr = 0;

	int key = scan->next(argc, argv, running->letters ?: ":h", table, NULL);

	if (key == 'h')
		show_help();
	for (int i = 0; i < count; i++)
		if (table[i].val == key)
			store(scan, &options[i], i);
	return key;
}

int sg_next_option(int argc, char **argv, const struct sg_option *options)
{
	static struct sg_option_scan scan = {.next = getopt_long}; /* a process runs one command */
	int before, key;

	do {
		before = optind;
		key = sg_scan_option(&scan, argc, argv, options);
	} while (key >= FIRST_WITHOUT_KEY);
	if (key == ':')
		sg_usage_error("%s needs a value; see `slotgpu %s --help`", argv[optind - 1],
		               running->name);
	if (key == '?') /* inside a group of letters, optind has not moved */
		explain_unknown(argv[optind > before ? optind - 1 : optind], options);
	return key < 0 ? 0 : key;
}

void sg_expect_no_argument(int argc, char **argv)
{
	if (optind < argc)
		sg_usage_error("%s takes no argument, but got '%s'", running->name, argv[optind]);
}

int sg_choose_or_die(const char *what, const char *typed, const char *const *words)
{
	struct sg_error error;
	int chosen = sg_choose(what, typed, words, &error);

	if (chosen < 0)
		sg_usage_error("%s", error.text);
	return chosen;
}

int sg_command_run(const struct sg_command *command, int argc, char **argv)
{
	const char *names[16] = {0};

	running = command;
	if (command->run)
		return sg_finish_output(command->run(argc, argv));
	if (argc < 2) {
		fputs(command->help, stderr);
		return SG_EXIT_USAGE;
	}
	if (strcmp(argv[1], "--help") == 0 || strcmp(argv[1], "-h") == 0 ||
	    strcmp(argv[1], "help") == 0)
		show_help();
	for (size_t i = 0; command->members[i] && i + 1 < SG_COUNT(names); i++)
		names[i] = command->members[i]->name + strlen(command->name) + 1;
	return sg_command_run(command->members[sg_choose_or_die("command", argv[1], names)],
	                      argc - 1, argv + 1);
}

int sg_finish_output(int status)
{
	if (fflush(stdout) == 0 && !ferror(stdout))
		return status;
	return SG_EXIT(SG_EXIT_FAILURE, "cannot write to standard output: %s", strerror(errno));
}
