/* Slurm's TaskProlog and TaskEpilog. They run with the job's environment. */
#include <stdlib.h>
#include <unistd.h>

#include "core/scheduler/slurm.h"
#include "core/setup/job_setup.h"
#include "launch/launch.h"
#include "launch/watcher.h"
#include "records/record.h"
#include "slurm/allocation.h"
#include "slurm/scripts.h"
#include "util/cli.h"
#include "util/preload.h"

#define FIRST_RANK_PATIENCE_MS 3000
#define POLL_MS 10

/* ---- The job's ledger, where no Prolog has opened it ---- */

/*
 * A task's count of restarts may be that of the job that submitted it, so it can only be doubted.
 */
static bool has_allocation(const struct sg_assignment *task)
{
	char path[PATH_MAX];
	struct sg_ledger *ledger = sg_allocation_map(environ, task->job, path);
	bool is_this_run = ledger && (ledger->identity.lifetime == SG_HELD ||
	                              (int)ledger->identity.attempt >= task->attempt);

	if (ledger)
		sg_ledger_unmap(ledger);
	return is_this_run;
}

static bool is_first_rank(void)
{
	return strcmp(sg_env_setting(environ, "SLURM_LOCALID") ?: "0", "0") == 0;
}

/* Returns whether it is known what the job holds. One rank asks Slurm for all. */
static bool find_allocation(const struct sg_assignment *task, const struct sg_gpus *node,
                            const struct sg_gres_conf *conf)
{
	struct sg_slurm_allocation allocation = {task->job, node, SG_ALLOCATED, .told = {0}};
	int patience_ms = is_first_rank() || !node->count ? 0 : FIRST_RANK_PATIENCE_MS;

	for (; !has_allocation(task); patience_ms -= POLL_MS) {
		if (patience_ms <= 0) {
			if (!sg_slurm_allocation_learn(&allocation, conf, task->step[0],
			                               task->attempt == 1))
				return false;
			sg_slurm_allocation_open(&allocation);
			break;
		}
		usleep(POLL_MS * 1000);
	}
	return true;
}

/* ---- The task's ledgers ---- */

static void mark_ledger(const char *path, pid_t task, const char *doubt)
{
	struct sg_error unused;
	struct sg_ledger *ledger = sg_ledger_map(path, &unused);

	if (!ledger)
		return;
	sg_ledger_add_first_process(ledger, sg_process_of(task));
	if (*doubt && ledger->identity.lifetime != SG_HELD) {
		sg_ledger_note(ledger, doubt);
		ledger->is_degraded = true;
	}
	sg_ledger_unmap(ledger);
}

/* A job inherits an array's variables from the job that submitted it, so Slurm is asked. */
static void note_short_id(struct sg_ledger *ledger)
{
	struct sg_control *control = ledger ? sg_ledger_control(ledger) : NULL;
	struct sg_slurm_job job;

	if (!control || *control->origin.short_id || !ledger->identity.gpu_capacity ||
	    !is_first_rank() ||
	    !(sg_env_setting(environ, "SLURM_ARRAY_TASK_ID") ||
	      sg_env_setting(environ, SG_COMPONENT_VARIABLE)))
		return;
	sg_slurm_job_ask(&job, ledger->identity.job, "");
	SG_COPY(control->origin.short_id, job.short_id);
}

struct watched_job {
	const char *id, *ledger_path;
	bool has_asked;
};

static void evict_if_wanted(void *context)
{
	struct watched_job *job = context;
	struct sg_ledger_copy copy;
	struct sg_error unused;

	if (job->has_asked || !sg_ledger_read(job->ledger_path, &copy, &unused))
		return;

	const struct sg_control *control = sg_ledger_control(copy.ledger);

	if (control && sg_control_wants_eviction(control, sg_ledger_now_ns(&copy.ledger->identity)))
		job->has_asked = sg_slurm_job_evict(job->id);
	free(copy.ledger);
}

/*
 * The task enters the same ledgers when it starts, but a shell or a signal ends it without a word.
 */
static void watch_task(pid_t task, const char *doubt)
{
	struct sg_job_setup setup __attribute__((cleanup(sg_job_setup_free))) = {.env = environ};

	if (sg_job_setup_plan(&setup) == SG_NO_JOB || !setup.starts_schedulers_job ||
	    setup.marker.policy.mode == SG_MODE_OFF)
		return;
	sg_marker_name_machine(&setup.marker);
	note_short_id(setup.allocation.ledger);
	sg_job_setup_records(&setup);
	for (int i = 0; i < setup.marker.ledger_count; i++)
		mark_ledger(setup.marker.ledgers[i], task, i == 0 ? doubt : "");

	bool is_held =
		setup.allocation.ledger && setup.allocation.ledger->identity.lifetime == SG_HELD;
	struct watched_job job = {setup.assignment.job,
	                          setup.marker.ledger_count > setup.first_depth
	                                  ? setup.marker.ledgers[setup.first_depth]
	                                  : NULL,
	                          false};

	/* Any job with a GPU may be made backfill while it runs. */
	if (is_first_rank() && setup.given.gpus.count && job.ledger_path)
		sg_watcher_start(&setup, task, &(struct sg_observer){evict_if_wanted, &job});
	else if ((!is_held || setup.marker.ledger_count > 1) &&
	         (setup.given.gpus.count || is_first_rank()))
		sg_watcher_start(&setup, task, NULL);
}

/* ---- The scripts ---- */

static void pass_on(FILE *out, const char *name)
{
	const char *value = sg_env_get(environ, name);

	if (value && *value)
		fprintf(out, "export %s=%s\n", name, value);
	else if (value)
		fprintf(out, "unset %s\n", name);
}

static void enter_job(const struct sg_gpus *node, const struct sg_gres_conf *conf)
{
	struct sg_assignment task = {.env = environ, .attempt = 1};
	int pid;

	if (!sg_slurm.read(&task) || !task.job[0])
		return;

	const char *doubt = sg_names_mean_none(task.gpus) ? "" : conf->error.text;

	if (!find_allocation(&task, node, conf) && task.step[0])
		doubt = "scontrol did not say what this job holds, so its record has only its steps";
	if (sg_parse_int(sg_env_get(environ, "SLURM_TASK_PID"), &pid))
		watch_task(pid, doubt);
}

void sg_slurm_prepare_step(FILE *out)
{
	static struct sg_gres_conf conf;
	SG_AUTO_GPUS struct sg_gpus node = {0};

	sg_slurm_read_node(&node, &conf);
	sg_slurm_find_component();
	fprintf(out, "export " SG_GRES_VARIABLE "=%s\n", sg_env_get(environ, SG_GRES_VARIABLE));
	pass_on(out, SG_COMPONENT_VARIABLE);
	for (int i = 0; i < SG_SITE_FILE_COUNT; i++)
		pass_on(out, sg_site_files[i].variable);
	fflush(out); /* the task needs these even if the rest fails */
	enter_job(&node, &conf);
}

void sg_slurm_task_prolog(void)
{
	bool has_gpus = sg_env_setting(environ, "SLURM_GPUS_ON_NODE") ||
	                sg_env_setting(environ, "SLURM_JOB_GPUS") ||
	                sg_env_setting(environ, "SLURM_STEP_GPUS");
	char library[PATH_MAX];
	struct sg_error error;

	/* Slurm's own variables still name the task's GPUs. */
	if (!sg_preload_find(library, &error)) {
		if (has_gpus)
			printf("print slotgpu: this job runs without its limits: %s\n", error.text);
		return;
	}

	SG_AUTO_FREE char *preloads = sg_preload_list(library);

	printf("export LD_PRELOAD=%s\n", preloads);
	fflush(stdout);
	sg_slurm_prepare_step(stdout);
}

/*
 * A quick task may end before its step's others have begun. So the ledger must have counted them
 * all, beside the script that made it.
 */
static bool claim_last_word(struct sg_ledger *ledger)
{
	uint64_t tasks = 1;

	for (const char *id = sg_env_get(environ, "SLURM_GTIDS") ?: ""; *id; id++)
		tasks += *id == ',';
	return ledger->first_process_count > tasks && !sg_ledger_has_live_first_process(ledger) &&
	       atomic_exchange(&ledger->first_process_count, 1) > tasks;
}

/* Its standard error is the task's. Of tasks that end together, the first to come here speaks. */
void sg_slurm_task_epilog(void)
{
	struct sg_assignment task = {0};
	struct sg_policy policy;
	struct sg_error unused;
	char path[PATH_MAX];
	bool exists;

	if (!sg_policy_load(
		    &policy, sg_policy_path(environ),
		    &(struct sg_policy_subject){.user = sg_env_get(environ, "SLURM_JOB_USER")},
		    &exists, &unused) ||
	    !policy.summary || policy.mode != SG_MODE_ENFORCE)
		return;
	sg_slurm_find_component();
	task.env = environ;

	struct sg_ledger *ledger =
		sg_slurm.read(&task) ? sg_allocation_map(environ, task.job, path) : NULL;

	if (!ledger || !ledger->identity.gpu_capacity || !ledger->gpus[0].is_described ||
	    !claim_last_word(ledger))
		return;
	sg_ledger_touch(ledger);

	json_t *record = sg_launch_record(path, &unused);
	SG_AUTO_FREE char *summary = record ? sg_record_summary(record) : NULL;

	if (summary)
		sg_complain("%s", summary);
	json_decref(record);
}
