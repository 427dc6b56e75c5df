/* slotgpu usage: what running and past jobs have used. */
#include <stdio.h>
#include <unistd.h>

#include "core/base/choices.h"
#include "core/state/state.h"
#include "records/history.h"
#include "usage/reports.h"
#include "util/cli.h"

static const struct sg_command usage_command;

#define NO_KEY (-1)

struct usage_request {
	struct sg_jobs jobs;
	enum sg_format format;
	int key;
};

static bool take_option(struct usage_request *request, int option)
{
	struct sg_period *period = &request->jobs.period;
	struct sg_error error;

	switch (option) {
	case SG_OPTION_WRONG:
		return false;
	case 'j':
		request->jobs.job = optarg;
		return true;
	case 's':
		return sg_time_parse(optarg, &period->since, &error) ||
		       SG_EXIT(false, "--since: %s", error.text);
	case 'u':
		period->has_until = true;
		return sg_time_parse(optarg, &period->until, &error) ||
		       SG_EXIT(false, "--until: %s", error.text);
	case 'b':
		request->key = sg_choose("--by", optarg, sg_usage_keys, &error);
		return request->key >= 0 || SG_EXIT(false, "%s", error.text);
	default:
		if (request->format && request->format != (enum sg_format)option)
			return SG_EXIT(
				false,
				"give only one of --json, --csv, --classad and --prometheus");
		request->format = (enum sg_format)option;
		return true;
	}
}

static bool parse(struct usage_request *request, int argc, char **argv)
{
	static const struct option options[] = {
		{"job", required_argument, NULL, 'j'},
		{"since", required_argument, NULL, 's'},
		{"until", required_argument, NULL, 'u'},
		{"by", required_argument, NULL, 'b'},
		{"json", no_argument, NULL, SG_AS_JSON},
		{"csv", no_argument, NULL, SG_AS_CSV},
		{"classad", no_argument, NULL, SG_AS_CLASSAD},
		{"prometheus", no_argument, NULL, SG_AS_PROMETHEUS},
		SG_HELP_OPTION,
		{0},
	};
	const struct sg_period *period = &request->jobs.period;

	for (int option;
	     (option = sg_next_option(&usage_command, argc, argv, ":h", options)) != SG_OPTION_END;)
		if (!take_option(request, option))
			return false;
	if (optind < argc)
		request->jobs.files = argv + optind;
	if (period->has_until && period->until <= period->since)
		return SG_EXIT(false,
		               "--until must be later than --since; a day or a month means its "
		               "start, so name the one after");
	if (request->format == SG_AS_PROMETHEUS && request->key == NO_KEY &&
	    (request->jobs.files || period->since != 0 || period->has_until))
		return SG_EXIT(false,
		               "--prometheus shows the jobs that run now; for past ones, add --by");
	return true;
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

	if (!parse(&request, argc, argv))
		return SG_EXIT_USAGE;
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
