/* slotgpu-wrapper: HTCondor's USER_JOB_WRAPPER. It is `run`, and also fills in the job's ad. */
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "condor/knobs.h"
#include "condor/reporter.h"
#include "core/base/system.h"
#include "core/scheduler/ad.h"
#include "launch/launch.h"
#include "launch/supervisor.h"
#include "launch/watcher.h"
#include "util/cli.h"
#include "util/preload.h"

struct running_job {
	const char *ledger;
	struct sg_reporter reporter;
};

/* With that file, the starter puts the job back in the queue and logs the reason. */
static int fail_on_this_node(const char *reason)
{
	const char *path = sg_env_setting(environ, "_CONDOR_WRAPPER_ERROR_FILE");
	FILE *file = path ? fopen(path, "we") : NULL;

	if (file) {
		fprintf(file, "slotgpu: %s\n", reason);
		fclose(file);
	}
	return SG_EXIT(SG_EXIT_OWN_FAILURE, "%s", reason);
}

/* A starter reads a new drop-in at once, but its ad is that of a startd that may not have. */
static char *ask_for_site_settings(void)
{
	struct sg_error unused;
	SG_AUTO_FREE char *knobs = sg_knobs_read(SG_KNOBS_FROM_JOB, &unused);

	for (int i = 0; i < SG_SITE_FILE_COUNT; i++) {
		SG_AUTO_FREE char *path = sg_knobs_get(knobs, "STARTD", sg_site_files[i].variable);

		if (*path)
			setenv(sg_site_files[i].variable, path, 1);
	}
	return sg_knobs_get(knobs, "STARTD", "SLOTGPU_SITE_WRAPPER");
}

/* The site's own wrapper goes in front of the command, in the place of our name. */
static char **find_command(char **argv)
{
	SG_AUTO_FREE char *machine_ad = sg_ad_load(environ, SG_MACHINE_AD);

	argv[0] = sg_ad_get(machine_ad, SG_AD_SITE_WRAPPER);
	if (!argv[0] && !sg_ad_int(machine_ad, SG_AD_SHARES, 0) &&
	    sg_env_setting(environ, "_CONDOR_BIN"))
		argv[0] = ask_for_site_settings();
	return argv[0] && *argv[0] ? argv : argv + 1;
}

static void send_record(struct running_job *job, json_t *record)
{
	if (!record)
		return;

	struct sg_job_ad ad = sg_job_ad_from_record(record);

	sg_reporter_send(&job->reporter, &ad);
	json_decref(record);
}

static void report(void *context)
{
	struct running_job *job = context;
	struct sg_error unused;

	send_record(job, sg_launch_record(job->ledger, &unused));
}

static bool is_container_runtime(const char *program)
{
	return strcmp(basename(program), "apptainer") == 0 ||
	       strcmp(basename(program), "singularity") == 0;
}

/*
 * The figures must reach the starter before it sees the job end, so we stay as its parent. But
 * condor_ssh_to_job finds a container by counting generations. There the watcher reports, in the
 * time that the container takes to go down.
 */
static int run_and_report(char **command, bool is_container, const struct sg_job_setup *setup,
                          struct running_job *job)
{
	const struct sg_observer observer = {report, job};
	struct sg_error unused;

	if (sg_watcher_start(setup, getpid(), is_container ? &observer : NULL) && is_container)
		sg_execute(command);

	int status = sg_supervise(command,
	                          &(struct sg_supervision){-1, report, job, SG_REPORT_PERIOD_S});

	if (status == -1)
		return fail_on_this_node(strerror(errno));
	send_record(job, sg_launch_finish(setup, job->ledger, &unused));
	sg_end_like(status);
}

int main(int argc, char **argv)
{
	static struct sg_job_setup setup;
	struct running_job job;
	struct sg_error error;
	char library[PATH_MAX];

	if (argc < 2)
		return SG_EXIT(SG_EXIT_USAGE,
		               "HTCondor runs this program; see `slotgpu condor config --help`");

	char **command = find_command(argv);
	enum sg_job_setup_outcome outcome = sg_launch_plan(&(struct sg_settings){0}, &setup);
	bool has_gpus = setup.marker.slot.gpus.count > 0;

	/* A mistake in the job's own variables would come back on every node. */
	if (outcome == SG_REFUSED)
		return setup.has_wrong_setting
		               ? SG_EXIT(SG_EXIT_OWN_FAILURE, "%s", setup.marker.note)
		               : fail_on_this_node(setup.marker.note);
	if (!sg_preload_find(library, &error)) {
		if (has_gpus && setup.marker.policy.mode == SG_MODE_ENFORCE)
			return fail_on_this_node(error.text);
		sg_execute(command);
	}

	/* The ad is that of HTCondor's job, also where the job's variables make one inside it. */
	job.ledger = sg_launch_commit(&setup, outcome, library)
	                     ? setup.marker.ledgers[setup.first_depth]
	                     : NULL;
	if (!job.ledger || !setup.given.gpus.count)
		sg_execute(command);
	if (!sg_reporter_open(&job.reporter)) {
		sg_watcher_start(&setup, getpid(), NULL);
		sg_execute(command);
	}
	return run_and_report(command, is_container_runtime(argv[1]), &setup, &job);
}
