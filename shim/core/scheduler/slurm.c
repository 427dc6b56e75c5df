/* Slurm: a job and its steps are described by variables, which number the node's GPUs. */
#include "core/scheduler/slurm.h"

#include <errno.h>
#include <string.h>

#include "core/base/system.h"
#include "core/base/text.h"
#include "core/scheduler/scheduler.h"

/* ---- The job ---- */

/*
 * In a batch script or an interactive step, Slurm leaves the SLURM_STEP_* of the step that
 * submitted the job, before 26.05 even its id. The one sign in every release is SLURM_UMASK: srun
 * sets it, and slurmstepd removes it from just these two (set_umask in ulimits.c).
 */
static bool is_jobs_own_task(char *const *env)
{
	return sg_env_setting(env, "SLURM_TASK_PID") && !sg_env_get(env, "SLURM_UMASK");
}

/* A script may set SLURM_UMASK by itself. Where Slurm gives those two an id, it is out of range. */
static bool has_special_step_id(const char *step_id)
{
	int number;

	return step_id && !sg_parse_int(step_id, &number);
}

static const char *gpus_variable(char *const *env)
{
	const char *step_id = sg_env_setting(env, "SLURM_STEP_ID");

	if (is_jobs_own_task(env) || has_special_step_id(step_id))
		return "SLURM_JOB_GPUS";

	/* A step without GPUs inherits the batch script's list, which may be another node's. */
	if (sg_env_setting(env, "SLURM_STEP_GPUS") ||
	    (step_id && !sg_env_setting(env, "SLURM_GPUS_ON_NODE")))
		return "SLURM_STEP_GPUS";
	return "SLURM_JOB_GPUS";
}

static int shard_count(char *const *env)
{
	int shards = 0;

	sg_parse_int(sg_env_get(env, "SLURM_SHARDS_ON_NODE"), &shards);
	return shards;
}

static bool read_assignment(struct sg_assignment *assignment)
{
	char *const *env = assignment->env;
	const char *job = sg_env_setting(env, "SLURM_JOB_ID");
	const char *variable = gpus_variable(env), *gpus = sg_env_setting(env, variable);
	const char *visible = sg_env_get(env, "CUDA_VISIBLE_DEVICES");
	int restarts;

	if (!job && !gpus)
		return false;

	/* Slurm's numbers count MIG instances too, but it names those by UUID here. */
	if (gpus && visible && strstr(visible, "MIG-")) {
		variable = "CUDA_VISIBLE_DEVICES";
		gpus = visible;
	}
	assignment->variable = variable;
	assignment->gpus = gpus ? gpus : "none";
	assignment->job_gpus = sg_env_setting(env, "SLURM_JOB_GPUS");
	SG_COPY(assignment->job, job);
	SG_COPY(assignment->user, sg_env_get(env, "SLURM_JOB_USER"));
	SG_COPY(assignment->group, sg_env_get(env, "SLURM_JOB_ACCOUNT"));
	if (shard_count(env))
		assignment->uncapped_note =
			"this job's shards give no cap, as their number on each GPU is not known; see `slotgpu slurm prolog --help`";
	if (strcmp(variable, "SLURM_STEP_GPUS") == 0)
		sg_parse_int(sg_env_get(env, "SLURM_GPUS_ON_NODE"), &assignment->step_gpu_count);
	if (sg_parse_int(sg_env_get(env, "SLURM_RESTART_COUNT"), &restarts) && restarts < INT32_MAX)
		assignment->attempt = restarts + 1;
	return true;
}

/* ---- Its GPUs ---- */

static bool add_name(const char *gres, int index, struct sg_buffer *names, int *most_shards)
{
	for (; index > 0 && (gres = strchr(gres, ',')); index--)
		gres++;
	if (!gres)
		return false;

	int length = (int)strcspn(gres, "*,");
	uint64_t shards;

	sg_buffer_add(names, "%s%.*s", names->length ? "," : "", length, gres);
	if (gres[length] == '*' && sg_scan_number(gres + length + 1, &shards))
		*most_shards = (int)sg_min(sg_max(*most_shards, shards), SG_WHOLE);
	return true;
}

/* The job's device files, for the caller to free; NULL unless the prolog listed all of them. */
static char *name_gpus(const struct sg_assignment *assignment, int *most_shards)
{
	const char *gres = sg_env_setting(assignment->env, SG_GRES_VARIABLE);

	if (!gres)
		return NULL;

	SG_AUTO_FREE char *numbers = strdup(assignment->gpus);
	struct sg_buffer names = {.failed = !numbers};
	char *rest = numbers;
	int index;

	for (const char *number; (number = sg_strsep(&rest, ","));)
		if (!sg_parse_int(number, &index) || !add_name(gres, index, &names, most_shards))
			names.failed = true;
	return sg_buffer_take(&names);
}

/* A missing file means a broken card, not a cgroup. The job must not get another instead. */
static bool is_any_denied(const struct sg_gpus *gpus)
{
	SG_EACH_GPU(gpu, gpus)
		if (!sg_gpu_is_mig(gpu) && !sg_gpu_can_open(gpu) && errno != ENOENT)
			return true;
	return false;
}

/* A device cgroup leaves exactly the job's cards open, whatever Slurm's numbers mean. */
static bool follow_cgroup(const struct sg_gpus *node, struct sg_gpus *gpus)
{
	struct sg_gpus open = {0};
	bool ok = true;

	if (!is_any_denied(gpus))
		return true;
	SG_EACH_GPU(gpu, node)
		if (gpu->vendor == gpus->at[0].vendor && sg_gpu_can_open(gpu))
			ok = ok && sg_gpus_add(&open, gpu);
	if (ok && open.count == gpus->count) {
		sg_gpus_free(gpus);
		*gpus = open;
	} else {
		sg_gpus_free(&open);
	}
	return ok;
}

static bool resolve(const struct sg_assignment *assignment, const struct sg_scope *scope,
                    struct sg_grant *grant, struct sg_error *error)
{
	int shards = shard_count(assignment->env), per_card = 0;
	SG_AUTO_FREE char *names = name_gpus(assignment, &per_card);

	if (!sg_names_resolve(scope, names ?: assignment->gpus, SG_NAMES_SHARES | SG_NAMES_SLURM,
	                      &grant->gpus, NULL, error))
		return false;
	if (!follow_cgroup(scope->gpus, &grant->gpus))
		return SG_NO_MEMORY(error);

	/* Slurm tells only the sum over the job's cards, and each of them has one at least. */
	if (shards >= grant->gpus.count && per_card) {
		uint64_t most = sg_min((uint64_t)shards + 1 - grant->gpus.count, per_card);

		grant->share.memory_ppm = (uint32_t)(most * SG_WHOLE / per_card);
		grant->share.weight = (uint32_t)most;
	}
	return true;
}

const struct sg_scheduler sg_slurm = {
	.name = "Slurm",
	.job_variables =
		{{.name = "SLURM_JOB_ID"},
                 {.name = "SLURM_STEP_ID"},
                 {.name = "SLURM_RESTART_COUNT"},
                 {.name = "SLURM_JOB_GPUS"},
                 {.name = "SLURM_STEP_GPUS"},
                 {.name = "SLURMD_NODENAME"},
                 /* A batch script may inherit the same step id and GPUs as its first step gets. */
                 {.name = "SLURM_TASK_PID", .is_optional = true}},
	.sets = {[SG_CUDA_VISIBLE] = true, [SG_ROCR_VISIBLE] = true, [SG_ORDINAL] = true},
	.has_steps = true,
	.numbers_node = true,
	.read = read_assignment,
	.resolve = resolve,
};
