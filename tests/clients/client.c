/* The command line that all clients share. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "verbs.h"

struct given given = {.kernel_us = 1000, .duty = 100, .seconds = 1, .sync_every = 1};

_Noreturn void usage(void)
{
	fputs("usage: CLIENT VERB [--device N]\n"
	      "  list | list-from-type | set N | meminfo | launch-rate N\n"
	      "  alloc MiB... [--launch] [--free] [--hold S]\n"
	      "  ways                 each way to submit, then the ways to wait that go with it\n"
	      "  burn [--submit WAY] [--wait WAY] [--kernel-us U] [--sync-every K] [--duty PCT]\n"
	      "       [--seconds S] [--rounds-per-us R] [--pause]\n"
	      "  requests MS          one batch every MS or so, with burn's options, and how long they took\n"
	      "  calibrate            the R of this GPU, for jobs that will have to share it\n"
	      "  pipeline CARDS [--kernel-us U] [--seconds S]\n"
	      "  callback [--kernel-us U] [--seconds S] [--hold S]\n"
	      "  stamps N [--kernel-us U]\n"
	      "  peers stream|capture|launch|backlog\n"
	      "  capture | reset | streams | fork | fill | threads [--kernel-us U] [--seconds S]\n"
	      "  descriptors [--seconds S]\n"
	      "  cancel [--kernel-us U] [--sync-every K] [--hold S]\n"
	      "  churn SEED | count-alloc KiB [--live N] | count-launch\n"
	      "  bystander [--kernel-us U]\n"
	      "  abandon [--kernel-us U] [--hold S]\n"
	      "--pause prints \"ready\" after the warm-up, and waits for a line of input.\n",
	      stderr);
	exit(2);
}

_Noreturn void exit_unsupported(void)
{
	puts("unsupported");
	exit(1);
}

void check(int code)
{
	if (code == API_UNSUPPORTED)
		exit_unsupported();
	if (code) {
		printf("error %d\n", code);
		exit(1);
	}
}

double now(void)
{
	struct timespec t;

	clock_gettime(CLOCK_MONOTONIC, &t);
	return t.tv_sec + t.tv_nsec / 1e9;
}

void sleep_until(double when)
{
	struct timespec t = {.tv_sec = (time_t)when, .tv_nsec = (when - (time_t)when) * 1e9};

	while (now() < when - 1e-6)
		clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &t, NULL);
}

void warm_up(void)
{
	check(api_select(given.device));
	check(api_launch(0));
	check(api_sync());
}

static double number(const char *text)
{
	char *end;
	double value = text ? strtod(text, &end) : 0;

	if (!text || end == text || *end)
		usage();
	return value;
}

static const char *word(const char *text)
{
	if (!text)
		usage();
	return text;
}

static double *number_option(const char *name)
{
	static const struct {
		const char *name;
		double *value;
	} options[] = {
		{"--device", &given.device},       {"--hold", &given.hold},
		{"--kernel-us", &given.kernel_us}, {"--duty", &given.duty},
		{"--seconds", &given.seconds},     {"--sync-every", &given.sync_every},
		{"--live", &given.live},           {"--rounds-per-us", &given.rounds_per_us},
	};

	for (size_t i = 0; i < COUNT(options); i++)
		if (strcmp(name, options[i].name) == 0)
			return options[i].value;
	return NULL;
}

static void parse(char **arg, bool takes_word)
{
	if (takes_word)
		given.word = word(*arg++);
	for (; *arg; arg++) {
		double *value = number_option(*arg);

		if (value)
			*value = number(*++arg);
		else if (strcmp(*arg, "--submit") == 0)
			given.submit = word(*++arg);
		else if (strcmp(*arg, "--wait") == 0)
			given.wait = word(*++arg);
		else if (strcmp(*arg, "--graph") == 0)
			given.submit = "graph";
		else if (strcmp(*arg, "--free") == 0)
			given.free = true;
		else if (strcmp(*arg, "--launch") == 0)
			given.launch = true;
		else if (strcmp(*arg, "--pause") == 0)
			given.pause = true;
		else if (given.operand_count < MAX_OPERANDS)
			given.operands[given.operand_count++] = number(*arg);
		else
			usage();
	}
}

static const struct verb {
	const char *name;
	int (*run)(void); /* NULL if this client lacks it */
	int fewest_operands, most_operands;
	bool takes_word;
} verbs[] = {
	{"list", verb_list, 0, 0, false},
	{"list-from-type", verb_list_from_type, 0, 0, false},
	{"set", verb_set, 1, 1, false},
	{"meminfo", verb_meminfo, 0, 0, false},
	{"alloc", verb_alloc, 1, MAX_OPERANDS, false},
	{"churn", verb_churn, 1, 1, false},
	{"ways", verb_ways, 0, 0, false},
	{"burn", verb_burn, 0, 0, false},
	{"requests", verb_requests, 1, 1, false},
	{"calibrate", verb_calibrate, 0, 0, false},
	{"pipeline", verb_pipeline, 1, 1, false},
	{"callback", verb_callback, 0, 0, false},
	{"stamps", verb_stamps, 1, 1, false},
	{"peers", verb_peers, 0, 0, true},
	{"capture", verb_capture, 0, 0, false},
	{"reset", verb_reset, 0, 0, false},
	{"streams", verb_streams, 0, 0, false},
	{"fork", verb_fork, 0, 0, false},
	{"fill", verb_fill, 0, 0, false},
	{"threads", verb_threads, 0, 0, false},
	{"bystander", verb_bystander, 0, 0, false},
	{"abandon", verb_abandon, 0, 0, false},
	{"descriptors", verb_descriptors, 0, 0, false},
	{"cancel", verb_cancel, 0, 0, false},
	{"count-alloc", verb_count_alloc, 1, 1, false},
	{"count-launch", verb_count_launch, 0, 0, false},
	{"launch-rate", verb_launch_rate, 1, 1, false},
};

int main(int argc, char **argv)
{
	const struct verb *verb = verbs;

	while (argc > 1 && verb < verbs + COUNT(verbs) && strcmp(argv[1], verb->name) != 0)
		verb++;
	if (argc < 2 || verb == verbs + COUNT(verbs))
		usage();
	setvbuf(stdout, NULL, _IOLBF, 0); /* tests read the lines while memory is held */
	parse(argv + 2, verb->takes_word);
	if (given.operand_count < verb->fewest_operands ||
	    given.operand_count > verb->most_operands)
		usage();
	if (!verb->run)
		exit_unsupported();
	return verb->run();
}
