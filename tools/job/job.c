/* slotgpu job: one page for a running or ended job. */
#include <inttypes.h>
#include <unistd.h>

#include "core/scheduler/scheduler.h"
#include "core/setup/marker.h"
#include "job/page.h"
#include "records/jobs.h"
#include "util/unix_users.h"

/* The records that an id fits: of several runs, of several nodes, and perhaps of several users. */
struct records {
	struct sg_row *at;
	size_t count;
};

static void keep(const struct sg_row *row, void *context)
{
	struct records *records = context;
	json_auto_t *record = sg_row_json(row);
	struct sg_row copy = {0};

	sg_row_replace(&copy, record);
	SG_APPEND(records, copy);
}

/* The innermost job that this process is in, for the caller to free. */
static char *own_job(void)
{
	const char *text = sg_env_setting(environ, SG_MARKER_VARIABLE);
	struct sg_marker marker __attribute__((cleanup(sg_marker_free))) = {0};
	struct sg_assignment assignment;

	if (text && !sg_marker_is_foreign(text) && sg_marker_decode(&marker, text) && *marker.job)
		return marker.ledger_count && marker.runs[marker.ledger_count - 1]
		               ? sg_text("%016" PRIx64, marker.runs[marker.ledger_count - 1])
		               : sg_text("%s", marker.job);
	sg_assignment_read(&assignment, environ, NULL);
	free(assignment.pilot);
	for (int i = 0; i < SG_SITE_FILE_COUNT; i++)
		free(assignment.site_files[i]);
	if (!*assignment.job)
		sg_usage_error(
			"this is not inside a job, so name one, by the id that `condor_q`, `squeue` or `slotgpu usage` prints");
	return sg_text("%s", assignment.job);
}

static bool is_own(const struct sg_row *row)
{
	return strcmp(row->user, sg_unix_user(geteuid())->name) == 0;
}

/* First this user's, then an outer job before its namesake inside, and then the latest. */
static int by_preference(const void *a, const void *b)
{
	const struct sg_row *left = a, *right = b;

	return is_own(right) - is_own(left)
	               ?: (*left->parent != 0) - (*right->parent != 0)
	               ?: (left->start_time < right->start_time) - (left->start_time > right->start_time)
	               ?: (left->attempt < right->attempt) - (left->attempt > right->attempt);
}

/* Slurm starts a job on all of its nodes at once. */
static bool is_on_another_node(const struct sg_row *row, const struct sg_row *chosen)
{
	return strcmp(row->user, chosen->user) == 0 && strcmp(row->host, chosen->host) != 0 &&
	       !*row->parent == !*chosen->parent && row->attempt == chosen->attempt &&
	       row->start_time + row->wall_seconds + 1 >= chosen->start_time;
}

static bool check_one_user(const struct records *records, const char *id)
{
	const struct sg_row *chosen = records->at;

	SG_EACH(row, records)
		if (!is_own(chosen) && strcmp(row->user, chosen->user) != 0)
			return SG_EXIT(
				false,
				"%.60s fits jobs of several users; name one by its run, such as %.20s (%.40s) or %.20s (%.40s)",
				id, chosen->run, chosen->user, row->run, row->user);
	return true;
}

static void print(const struct records *records, bool as_json)
{
	const struct sg_row *chosen = records->at, *other = NULL;
	size_t others = 0;

	SG_EACH(row, records) {
		if (row != chosen && !is_on_another_node(row, chosen)) {
			other = other ?: row;
			others++;
		} else if (as_json) {
			sg_job_print_json(row);
		} else {
			fputs(row == chosen ? "" : "\n", stdout);
			sg_job_print_page(row);
		}
	}
	if (other && !as_json)
		sg_complain("this id has %zu more record%s; the next is `slotgpu job %.20s`",
		            others, others == 1 ? "" : "s", other->run);
}

static int job(int argc, char **argv)
{
	struct sg_jobs jobs = {.prefers_schedulers = true, .with_status_files = true};
	struct records records = {0};
	bool as_json = false;

	sg_next_option(argc, argv, (const struct sg_option[]){{"json", .flag = &as_json}, {0}});

	SG_AUTO_FREE char *id = optind < argc ? sg_text("%s", argv[optind]) : own_job();

	if (!*id)
		sg_usage_error("job needs an id that is not empty");
	jobs.job = id;
	jobs.files = optind + 1 < argc ? argv + optind + 1 : NULL;
	sg_jobs_visit(&jobs, keep, &records);
	SG_SORT(&records, by_preference);

	SG_AUTO_FREE char *places = sg_jobs_places(&jobs);
	bool is_found = records.count && check_one_user(&records, id);

	if (is_found)
		print(&records, as_json);
	else if (!records.count && !jobs.is_ambiguous)
		sg_complain(
			"no job '%.80s' in %s%s", id, places,
			jobs.files
				? ""
				: "; ask on the node that ran it, or name the pool's histories after the id");
	SG_EACH(row, &records)
		sg_row_free(row);
	free(records.at);
	return is_found && !jobs.has_failed ? SG_EXIT_OK : SG_EXIT_FAILURE;
}

SG_COMMAND(job_command) = {
	.name = "job",
	.summary = "show what a job got and used, and what to request next time",
	.help = "usage: slotgpu job [ID] [--json] [HISTORY...]\n"
		"Shows one running or ended job: what it was given and used, what held it up, and\n"
		"what to request next time. ID is what `condor_q` or `squeue` prints, such as\n"
		"812.0 or 4711_3. With no ID, it shows the job that it runs in. With HISTORY, it\n"
		"reads those files or directories instead of this node's jobs.\n"
		"\n"
		"  --json  print one JSON object for each of the job's nodes\n"
		"\n"
		"Example: slotgpu job 812.0\n",
	.run = job,
};
