/* slotgpu report: one HTML file on a pool's use of its GPUs. */
#include <unistd.h>

#include "records/jobs.h"
#include "report/html.h"
#include "util/output_file.h"

#define PROGRESS_EVERY 10000 /* records */

struct reading {
	struct sg_jobs jobs;
	struct sg_pool pool;
	bool shows_progress;
	int progress_width;
};

static void take(const struct sg_row *row, void *context)
{
	struct reading *reading = context;

	if (sg_jobs_count_in_sums(&reading->jobs, row))
		sg_pool_add(&reading->pool, row);

	/* The cursor stays at the line's start, where a warning can overwrite it. */
	if (reading->shows_progress && reading->jobs.count % PROGRESS_EVERY == 0)
		reading->progress_width =
			fprintf(stderr, "read %zu records\r", reading->jobs.count);
}

static const char *parse(struct sg_jobs *jobs, int argc, char **argv)
{
	const char *output = NULL;
	const struct sg_option options[] = {{"since", .key = 's', .has_arg = required_argument},
	                                    {"until", .key = 'u', .has_arg = required_argument},
	                                    {"output", .key = 'o', .text = &output},
	                                    {0}};

	for (int key; (key = sg_next_option(argc, argv, options));)
		if (key != 'o')
			sg_jobs_take_time(jobs, key == 'u', optarg);
	if (!output)
		sg_usage_error(
			"report needs a file to write, as in: slotgpu report -o report.html");

	/* As after `-o *.jsonl`. */
	if (strstr(basename(output), ".jsonl"))
		sg_usage_error(
			"-o would overwrite %s, which is named like a history; name an HTML file",
			output);
	jobs->files = optind < argc ? argv + optind : NULL;
	return output;
}

static char *make_page(struct reading *reading)
{
	bool has_jobs = reading->pool.capacity.nodes;
	struct sg_bars bars = has_jobs ? sg_pool_bars(&reading->pool, &reading->jobs.period)
	                               : (struct sg_bars){0};
	char *page = sg_report_page(&reading->pool, has_jobs ? &bars : NULL,
	                            reading->jobs.has_failed || reading->jobs.unreadable);

	sg_bars_free(&bars);
	return page;
}

static int report(int argc, char **argv)
{
	static struct reading reading = {.jobs.skips_messages = true};
	struct sg_jobs *jobs = &reading.jobs;
	struct sg_output_file file;
	struct sg_error error;

	if (!sg_output_file_open(&file, parse(jobs, argc, argv), &error))
		return SG_EXIT(SG_EXIT_FAILURE, "%s", error.text);
	sg_pool_begin(&reading.pool);
	reading.shows_progress = isatty(STDERR_FILENO);
	sg_jobs_visit(jobs, take, &reading);
	if (reading.progress_width > 0)
		fprintf(stderr, "%*s\r", reading.progress_width, "");

	SG_AUTO_FREE char *places = sg_jobs_places(jobs);

	if (!reading.pool.capacity.nodes && jobs->has_failed)
		return SG_EXIT(SG_EXIT_FAILURE, "no record could be read, so %s is as it was",
		               file.name);
	if (!reading.pool.capacity.nodes)
		sg_complain(
			"the report is empty: no job with a GPU was recorded for that time in %s",
			places);
	else if (!jobs->files && geteuid() != 0)
		sg_complain("the report has only your own jobs; for everybody's, name the history");

	SG_AUTO_FREE char *page = make_page(&reading);

	sg_pool_free(&reading.pool);
	if (!sg_output_file_write(&file, page, sg_output_file_usual_mode(), &error))
		return SG_EXIT(SG_EXIT_FAILURE, "%s", error.text);
	return jobs->has_failed ? SG_EXIT_FAILURE : SG_EXIT_OK;
}

SG_COMMAND(report_command) = {
	.name = "report",
	.group = SG_FOR_WATCHERS,
	.summary = "write a web page on the pool's GPU use, from its histories",
	.letters = ":ho:",
	.help = "usage: slotgpu report [--since TIME] [--until TIME] -o FILE [HISTORY...]\n"
		"Writes one HTML file that needs no network: the pool's capacity and its hours\n"
		"held and used, by day, group, user and model, and the jobs that wasted most.\n"
		"It reads what `slotgpu usage` reads, and has the same totals.\n"
		"\n"
		"  --since TIME       from 2026-12, 2026-12-25, today or 7d ago\n"
		"  --until TIME       up to then; a job that spans either counts in proportion\n"
		"  -o, --output FILE  where to write it\n"
		"\n"
		"Example: slotgpu report --since 2026-11 --until 2026-12 -o nov.html /srv/gpus\n",
	.run = report,
};
