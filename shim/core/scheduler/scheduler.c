#include "core/scheduler/scheduler.h"

#include <stdlib.h>
#include <string.h>

#include "core/base/system.h"
#include "core/base/text.h"
#include "core/scheduler/ad.h"
#include "core/scheduler/gres.h"

static void read_shares(struct sg_scheduler *scheduler, const char *machine_ad)
{
	SG_AUTO_FREE char *memory = sg_ad_get(machine_ad, SG_AD_SHARE_MEMORY);
	int asked_mib = sg_ad_int(machine_ad, SG_AD_MEMORY, 0);
	struct sg_error unused;

	if (asked_mib) {
		scheduler->share.memory_bytes = (uint64_t)asked_mib * SG_MIB;
		scheduler->share.weight = (uint32_t)sg_min(asked_mib, SG_HEAVIEST_WEIGHT);
		return;
	}
	scheduler->share.weight = scheduler->shares_per_card > 1;
	if (memory && !sg_limits_parse_memory(&scheduler->share, memory, &unused))
		scheduler->share.memory_bytes = scheduler->share.memory_ppm = 0;
}

/* A claim is used again for the same user's next job, with the GPUs that the first asked for. */
static bool has_leftover_gpus(const char *job_ad, const char *machine_ad)
{
	SG_AUTO_FREE char *type = sg_ad_get(machine_ad, "SlotType");
	SG_AUTO_FREE char *asked = sg_ad_get(job_ad, "RequestGPUs");

	return job_ad && type && strcmp(type, "Dynamic") == 0 &&
	       (!asked || strcmp(asked, "0") == 0);
}

static void read_ads(struct sg_scheduler *scheduler, char *const *env)
{
	SG_AUTO_FREE char *job_ad = sg_ad_load(env, SG_JOB_AD);
	SG_AUTO_FREE char *machine_ad = sg_ad_load(env, SG_MACHINE_AD);

	SG_AD_COPY(scheduler->job, job_ad, "GlobalJobId");
	SG_AD_COPY(scheduler->user, job_ad, "Owner");
	SG_AD_COPY(scheduler->group, job_ad, "AcctGroup");
	scheduler->attempt = sg_ad_int(job_ad, "NumShadowStarts", 0) ?: 1;

	/* The rest applies only to a node with our configuration. */
	scheduler->shares_per_card = sg_ad_int(machine_ad, SG_AD_SHARES, 0);
	if (!scheduler->shares_per_card)
		return;
	read_shares(scheduler, machine_ad);
	scheduler->pilot = sg_ad_get(machine_ad, SG_AD_PILOT);
	if (has_leftover_gpus(job_ad, machine_ad) || (scheduler->pilot && !scheduler->gpus))
		scheduler->gpus = "none";
}

static bool read_htcondor(struct sg_scheduler *scheduler, char *const *env)
{
	const char *slot = sg_env_setting(env, "_CONDOR_SLOT");
	const char *gpus = sg_env_get(env, "_CONDOR_AssignedGPUs");

	if (!slot && !gpus)
		return false;
	scheduler->kind = SG_HTCONDOR;
	scheduler->variable = "_CONDOR_AssignedGPUs";
	scheduler->gpus = gpus && !*gpus ? "none" : gpus;
	if (slot)
		SG_FORMAT(scheduler->slot, "%s%s", sg_is_digit(*slot) ? "slot" : "", slot);
	read_ads(scheduler, env);
	return true;
}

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

static const char *slurm_variable(char *const *env)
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

static bool read_slurm(struct sg_scheduler *scheduler, char *const *env)
{
	const char *job = sg_env_setting(env, "SLURM_JOB_ID");
	const char *variable = slurm_variable(env), *gpus = sg_env_setting(env, variable);
	const char *visible = sg_env_get(env, "CUDA_VISIBLE_DEVICES");
	int restarts;

	if (!job && !gpus)
		return false;

	/* Slurm's numbers count MIG instances too, but it names those by UUID here. */
	if (gpus && visible && strstr(visible, "MIG-")) {
		variable = "CUDA_VISIBLE_DEVICES";
		gpus = visible;
	}
	scheduler->kind = SG_SLURM;
	scheduler->variable = variable;
	scheduler->gpus = gpus ? gpus : "none";
	scheduler->gres = sg_env_setting(env, SG_GRES_VARIABLE);
	SG_COPY(scheduler->job, job);
	SG_COPY(scheduler->user, sg_env_get(env, "SLURM_JOB_USER"));
	SG_COPY(scheduler->group, sg_env_get(env, "SLURM_JOB_ACCOUNT"));
	sg_parse_int(sg_env_get(env, "SLURM_SHARDS_ON_NODE"), &scheduler->shards);
	if (strcmp(variable, "SLURM_STEP_GPUS") == 0)
		sg_parse_int(sg_env_get(env, "SLURM_GPUS_ON_NODE"), &scheduler->step_gpu_count);
	if (sg_parse_int(sg_env_get(env, "SLURM_RESTART_COUNT"), &restarts) && restarts < INT32_MAX)
		scheduler->attempt = restarts + 1;
	return true;
}

void sg_scheduler_read(struct sg_scheduler *scheduler, char *const *env,
                       enum sg_scheduler_kind preferred)
{
	*scheduler = (struct sg_scheduler){.attempt = 1};
	if (preferred == SG_SLURM && read_slurm(scheduler, env))
		return;
	if (!read_htcondor(scheduler, env))
		read_slurm(scheduler, env);
}

void sg_scheduler_free(struct sg_scheduler *scheduler)
{
	free(scheduler->pilot);
	scheduler->pilot = NULL;
}
