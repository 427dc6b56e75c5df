/* slotgpu usage: what running and past jobs have used. */
#include <stdio.h>
#include <unistd.h>

#include "usage/reports.h"

static void add_keys(struct sg_sums *sums)
{
	SG_EACH_PART(word, optarg, ",") {
		enum sg_sum_key key = sg_choose_or_die("--by", word, sg_sum_keys);

		if (sums->key_count && key == sums->keys[0])
			continue;
		if (sums->key_count == SG_MOST_SUM_KEYS)
			sg_usage_error("--by takes at most two keys");
		sums->keys[sums->key_count++] = key;
	}
}

static void parse(struct sg_usage *usage, int argc, char **argv)
{
	struct sg_jobs *jobs = &usage->jobs;
	const struct sg_option options[] = {
		{"job", .text = &jobs->job},
		{"user", .key = 'U', .has_arg = required_argument, .repeats = true},
		{"group", .key = 'G', .has_arg = required_argument, .repeats = true},
		{"since", .key = 's', .has_arg = required_argument},
		{"until", .key = 'u', .has_arg = required_argument},
		{"all", .flag = &usage->with_cpu_jobs},
		{"by", .key = 'b', .has_arg = required_argument, .repeats = true},
		{"sort", .key = 'o', .has_arg = required_argument, .flag = &usage->is_sorted},
		{"json", .key = SG_AS_JSON},
		{"csv", .key = SG_AS_CSV},
		{"classad", .key = SG_AS_CLASSAD},
		{"prometheus", .key = SG_AS_PROMETHEUS},
		{0},
	};

	for (int key; (key = sg_next_option(argc, argv, options));) {
		if (key == 's' || key == 'u')
			sg_jobs_take_time(jobs, key == 'u', optarg);
		else if (key == 'U' || key == 'G')
			sg_strings_add_option(key == 'U' ? &jobs->users : &jobs->groups,
			                      key == 'U' ? "--user" : "--group");
		else if (key == 'b')
			add_keys(&usage->sums);
		else if (key == 'o')
			usage->order = sg_choose_or_die("--sort", optarg, sg_orders);
		else if (usage->format && usage->format != (enum sg_format)key)
			sg_usage_error(
				"give only one of --json, --csv, --classad and --prometheus");
		else
			usage->format = (enum sg_format)key;
	}
	if (optind < argc)
		jobs->files = argv + optind;
	jobs->with_status_files = jobs->users.count || jobs->groups.count;
}

static void check_options(const struct sg_usage *usage)
{
	const struct sg_jobs *jobs = &usage->jobs;

	if (usage->sums.key_count)
		return;
	if (usage->format == SG_AS_PROMETHEUS &&
	    (jobs->files || jobs->period.since != 0 || jobs->period.has_until))
		sg_usage_error("--prometheus shows the jobs that run now; for past ones, add --by");
	if (usage->is_sorted && usage->order == SG_MOST_JOBS)
		sg_usage_error("--sort jobs needs --by");
}

static int report_absence(const struct sg_usage *usage)
{
	const struct sg_jobs *jobs = &usage->jobs;
	const char *whose = jobs->users.count    ? " of that user"
	                    : jobs->groups.count ? " of that group"
	                                         : "";
	const char *when =
		jobs->period.since != 0 || jobs->period.has_until ? " for that time" : "";
	SG_AUTO_FREE char *where = sg_jobs_places(jobs);

	if (jobs->is_ambiguous)
		return SG_EXIT_FAILURE;
	if (jobs->unreadable && !usage->format)
		sg_complain("%zu of the jobs are other users'; root can read them",
		            jobs->unreadable);
	if (jobs->job && !jobs->count)
		return SG_EXIT(SG_EXIT_FAILURE, "no job '%s'%s%s in %s", jobs->job, whose, when,
		               where);
	if (jobs->has_failed && jobs->files && !jobs->count && !jobs->files[1] &&
	    access(jobs->files[0], F_OK) != 0)
		sg_complain("if that is a job, use `slotgpu job '%s'`", jobs->files[0]);
	if (!jobs->count && !usage->format && !jobs->unreadable && !jobs->has_failed)
		sg_complain("no job%s has been recorded%s in %s", whose, when, where);
	return jobs->has_failed ? SG_EXIT_FAILURE : SG_EXIT_OK;
}

static int usage(int argc, char **argv)
{
	static struct sg_usage request;
	static char buffer[1 << 16];

	parse(&request, argc, argv);
	check_options(&request);
	setvbuf(stdout, buffer, _IOFBF, sizeof buffer);
	if (request.sums.key_count)
		sg_usage_sum(&request);
	else if (request.format == SG_AS_PROMETHEUS)
		sg_usage_metrics(&request.jobs);
	else
		sg_usage_list(&request);
	return report_absence(&request);
}

SG_COMMAND(usage_command) = {
	.name = "usage",
	.group = SG_FOR_WATCHERS,
	.summary = "show the GPU hours that jobs held, used and wasted",
	.help = "usage: slotgpu usage [--job ID] [--user NAME] [--group NAME] [--since TIME]\n"
		"                     [--until TIME] [--all] [--by KEY[,KEY]] [--sort KEY]\n"
		"                     [--json | --csv | --classad | --prometheus] [HISTORY...]\n"
		"Shows a row for each job and GPU on this node: all jobs for root, else your own.\n"
		"With HISTORY, it reads those files, plain or gzipped, or directories instead.\n"
		"\n"
		"  --job ID      only that job\n"
		"  --user NAME   only that user's jobs; give it again for more users\n"
		"  --group NAME  the same for a group\n"
		"  --since TIME  from 2026-12, 2026-12-25, '2026-12-25 10:30', today or 7d ago\n"
		"  --until TIME  up to then; a job that spans either counts in proportion\n"
		"  --all         the table has jobs with no GPU too\n"
		"  --by KEY      sums for each user, group, day, month, model, gpu, host, slot,\n"
		"                uid or claimed_user; or for two keys, such as user,month\n"
		"  --sort KEY    held, used, wasted, efficiency, memory, jobs or name\n"
		"  --json        each job's whole record, or each sum, on a line\n"
		"  --csv         a row for each job and GPU, or for each sum\n"
		"  --classad     an HTCondor ad for each job or sum\n"
		"  --prometheus  metrics of the node and its running jobs, or of the sums\n"
		"\n"
		"Example: slotgpu usage --since 2026-11 --until 2026-12 --by user --sort wasted\n",
	.run = usage,
};
