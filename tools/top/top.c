/* slotgpu top: who is on which card now. */
#include <stdio.h>
#include <time.h>
#include <unistd.h>

#include "core/state/state.h"
#include "top/page.h"
#include "util/cli.h"

#define SHORTEST_INTERVAL_SECONDS 0.1
#define LONGEST_INTERVAL_SECONDS 3600

static uint64_t parse_interval_ns(const char *text)
{
	char *end;
	double seconds = strtod(text, &end);

	if (*end || !(seconds >= SHORTEST_INTERVAL_SECONDS && seconds <= LONGEST_INTERVAL_SECONDS))
		sg_usage_error("--interval %s: give a number of seconds from %g to %d", text,
		               SHORTEST_INTERVAL_SECONDS, LONGEST_INTERVAL_SECONDS);
	return (uint64_t)(seconds * SG_SECOND);
}

static void parse(struct sg_strings *users, struct sg_page_style *style, uint64_t *interval_ns,
                  int argc, char **argv)
{
	static const struct sg_option options[] = {
		{"user", .key = 'u', .has_arg = required_argument, .repeats = true},
		{"sort", .key = 's', .has_arg = required_argument},
		{"interval", .key = 'i', .has_arg = required_argument},
		{0}};

	for (int key; (key = sg_next_option(argc, argv, options));) {
		if (key == 'i')
			*interval_ns = parse_interval_ns(optarg);
		else if (key == 'u')
			sg_strings_add_option(users, "--user");
		else
			style->order = sg_choose_or_die("--sort", optarg, sg_top_orders);
	}
	if (optind < argc)
		sg_usage_error("top takes no argument; see `slotgpu top --help`");
}

/* Use is measured between two samples. */
static void print_snapshot(struct sg_top *top, const struct sg_page_style *style,
                           uint64_t interval_ns)
{
	if (top->job_rows) {
		nanosleep(&(struct timespec){(time_t)(interval_ns / SG_SECOND),
		                             (long)(interval_ns % SG_SECOND)},
		          NULL);
		sg_top_sample(top);
	}

	struct sg_page page = sg_page_make(top, style);

	for (int i = 0; i < page.count; i++)
		puts(page.at[i].text);
	if (!top->cards.count && !top->has_failed)
		sg_complain("this node has no GPU, and no job is using any other device");
	sg_page_free(&page);
}

static int top(int argc, char **argv)
{
	struct sg_page_style style = {0};
	uint64_t interval_ns = SG_SECOND;
	struct sg_top model = {0};
	char directory[PATH_MAX] = "";

	parse(&model.users, &style, &interval_ns, argc, argv);
	sg_top_sample(&model);
	if (!isatty(STDOUT_FILENO) || !sg_top_show(&model, style, interval_ns))
		print_snapshot(&model, &style, interval_ns);
	sg_top_free(&model);
	sg_state_path(SG_STATE_NODE, environ, directory);
	return model.has_failed ? SG_EXIT(SG_EXIT_FAILURE, "cannot read %s, so jobs may be missing",
	                                  directory)
	                        : SG_EXIT_OK;
}

SG_COMMAND(top_command) = {
	.name = "top",
	.group = SG_FOR_WATCHERS,
	.summary = "watch the jobs on each card",
	.help = "usage: slotgpu top [--user NAME] [--sort KEY] [--interval SECONDS]\n"
		"Shows each card, and under it each running job of any user. It needs no root.\n"
		"Where the output is not a terminal, it prints one snapshot.\n"
		"\n"
		"  --user NAME         only that user's jobs; give it again for more users\n"
		"  --sort KEY          use (the default), memory, held, time, user, slot or job\n"
		"  --interval SECONDS  the time between looks; 1 by default\n"
		"\n"
		"Keys: q quits, s sorts by the next key, r reverses, and the arrows scroll.\n"
		"\n"
		"Example: slotgpu top --sort memory\n",
	.run = top,
};
