/* slotgpu usage: what running and past jobs have used. */
#include <stdio.h>
#include <unistd.h>

#include "core/state/state.h"
#include "records/history.h"
#include "usage/reports.h"
#include "util/cli.h"

#define NO_KEY (-1)

struct usage_request {
	struct sg_jobs jobs;
	enum sg_format format;
	int key;
};

static double parse_time(const char *option)
{
	struct sg_error error;
	double time;

	if (!sg_time_parse(optarg, &time, &error))
		sg_usage_error("%s: %s", option, error.text);
	return time;
}

static void parse(struct usage_request *request, int argc, char **argv)
{
	struct sg_period *period = &request->jobs.period;
	const struct sg_option options[] = {
		{"job", .text = &request->jobs.job},
		{"since", .key = 's', .has_arg = required_argument},
		{"until", .key = 'u', .has_arg = required_argument, .flag = &period->has_until},
		{"by", .key = 'b', .has_arg = required_argument},
		{"json", .key = SG_AS_JSON},
		{"csv", .key = SG_AS_CSV},
		{"classad", .key = SG_AS_CLASSAD},
		{"prometheus", .key = SG_AS_PROMETHEUS},
		{0},
	};

	for (int key; (key = sg_next_option(argc, argv, options));) {
		if (key == 's')
			period->since = parse_time("--since");
		else if (key == 'u')
			period->until = parse_time("--until");
		else if (key == 'b')
			request->key = sg_choose_or_die("--by", optarg, sg_usage_keys);
		else if (request->format && request->format != (enum sg_format)key)
			sg_usage_error(
				"give only one of --json, --csv, --classad and --prometheus");
		else
			request->format = (enum sg_format)key;
	}
	if (optind < argc)
		request->jobs.files = argv + optind;
	if (period->has_until && period->until <= period->since)
		sg_usage_error("--until must be later than --since; a day or a month means its "
		               "start, so name the one after");
	if (request->format == SG_AS_PROMETHEUS && request->key == NO_KEY &&
	    (request->jobs.files || period->since != 0 || period->has_until))
		sg_usage_error("--prometheus shows the jobs that run now; for past ones, add --by");
}

static int report_absence(const struct usage_request *request)
{
	const struct sg_jobs *jobs = &request->jobs;
	const char *when =
		jobs->period.since != 0 || jobs->period.has_until ? " for that time" : "";
	char state[PATH_MAX] = "", history[PATH_MAX] = "a history", where[3 * PATH_MAX];
	struct sg_error unused;

	sg_state_path(SG_STATE_NODE, environ, state);
	sg_history_path(history, &unused);
	snprintf(where, sizeof where,
	         jobs->files ? "those files" : "%s, this user's own state or %s", state, history);
	if (jobs->unreadable && !request->format)
		sg_complain("%zu of the jobs are other users'; root can read them",
		            jobs->unreadable);
	if (jobs->job && !jobs->count)
		return SG_EXIT(SG_EXIT_FAILURE, "no job '%s'%s in %s", jobs->job, when, where);
	if (jobs->has_failed && jobs->files && !jobs->count && !jobs->files[1] &&
	    access(jobs->files[0], F_OK) != 0)
		sg_complain("if that is a job, use --job '%s'", jobs->files[0]);
	if (!jobs->count && !request->format && !jobs->unreadable && !jobs->has_failed)
		sg_complain("no job has been recorded%s in %s", when, where);
	return jobs->has_failed ? SG_EXIT_FAILURE : SG_EXIT_OK;
}

static int usage(int argc, char **argv)
{
	struct usage_request request = {.key = NO_KEY};
	static char buffer[1 << 16];

	parse(&request, argc, argv);
	setvbuf(stdout, buffer, _IOFBF, sizeof buffer);
	if (request.key != NO_KEY)
		sg_usage_sum(&request.jobs, request.key, request.format);
	else if (request.format == SG_AS_PROMETHEUS)
		sg_usage_metrics(&request.jobs);
	else
		sg_usage_list(&request.jobs, request.format);
	return report_absence(&request);
}

SG_COMMAND(usage_command) = {
	.name = "usage",
	.summary = "show the GPU time and memory of running and past jobs",
	.help = "usage: slotgpu usage [--job ID] [--since TIME] [--until TIME] [--by KEY]\n"
		"                     [--json | --csv | --classad | --prometheus] [HISTORY...]\n"
		"Shows a row for each job and GPU on this node: all jobs for root, else your own.\n"
		"With HISTORY, it reads those files, plain or gzipped, or directories instead.\n"
		"\n"
		"  --job ID      only that job\n"
		"  --since TIME  from then on: 2026-12, 2026-12-25, '2026-12-25 10:30', today or 7d\n"
		"  --until TIME  up to then; a job that spans either counts in proportion\n"
		"  --by KEY      sums for each user, group, slot, gpu, host or uid\n"
		"  --json        each job's whole record, or each sum, on a line\n"
		"  --csv         a row for each job and GPU, or for each sum\n"
		"  --classad     an HTCondor ad for each job or sum\n"
		"  --prometheus  metrics of the running jobs, or of the sums\n"
		"\n"
		"Example: slotgpu usage --since 2026-11 --until 2026-12 --by user\n",
	.run = usage,
};
