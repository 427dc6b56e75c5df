/* Slurm: a job and its steps are described by variables, which number the node's GPUs. */
#include "core/scheduler/slurm.h"

#include <string.h>

#include "core/base/system.h"
#include "core/base/text.h"
#include "core/gpu/cgroup.h"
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

/* The task keeps its prolog's SLURM_SCRIPT_CONTEXT, but has by then become the job's program. */
static bool is_prolog_or_epilog(char *const *env)
{
	const char *context = sg_env_get(env, "SLURM_SCRIPT_CONTEXT") ?: "";
	char directory[32], name[16];

	if (strcmp(context, "prolog_task") != 0)
		return strcmp(context, "epilog_task") == 0;
	return SG_FORMAT(directory, "/proc/%s", sg_env_get(env, "SLURM_TASK_PID") ?: "") &&
	       sg_read_text(directory, "comm", name, sizeof name) &&
	       sg_skip_prefix(name, "slurmstepd");
}

static void read_step(struct sg_assignment *assignment)
{
	const char *ranks = sg_env_setting(assignment->env, "SLURM_GTIDS");

	SG_COPY(assignment->step, sg_env_setting(assignment->env, "SLURM_STEP_ID") ?: "0");
	sg_parse_int(sg_env_get(assignment->env, "SLURM_GPUS_ON_NODE"),
	             &assignment->step_gpu_count);
	assignment->is_only_rank = ranks && !strchr(ranks, ',');
}

static int ram_mib(char *const *env)
{
	int mib = 0, cpus = 0;

	if (sg_parse_int(sg_env_get(env, "SLURM_MEM_PER_NODE"), &mib))
		return mib;
	sg_parse_int(sg_env_get(env, "SLURM_MEM_PER_CPU"), &mib);
	sg_parse_int(sg_env_get(env, "SLURM_CPUS_ON_NODE"), &cpus);
	return (int)sg_min((uint64_t)mib * (uint64_t)cpus, INT32_MAX);
}

/* On any one of the node's cards. */
static int most_shards(char *const *env)
{
	uint64_t most = 0, shards;

	for (const char *at = sg_env_get(env, SG_GRES_VARIABLE); at && (at = strchr(at, '*'));)
		if (sg_scan_number(++at, &shards))
			most = sg_max(most, shards);
	return (int)sg_min(most, SG_WHOLE);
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
	if (strcmp(variable, "SLURM_STEP_GPUS") == 0)
		read_step(assignment);
	assignment->is_visitor =
		!gpus && !assignment->step[0] && !sg_env_setting(env, "SLURM_TASK_PID");
	assignment->is_schedulers_script = is_prolog_or_epilog(env);
	assignment->is_set_up_by_site = sg_env_get(env, SG_GRES_VARIABLE);

	/* Slurm's numbers count MIG instances too, but it names those by UUID here. */
	if (gpus && visible && strstr(visible, "MIG-")) {
		variable = "CUDA_VISIBLE_DEVICES";
		gpus = visible;
	}
	assignment->variable = variable;
	assignment->gpus = gpus ? gpus : "none";
	assignment->job_gpus = sg_env_setting(env, "SLURM_JOB_GPUS");
	SG_COPY(assignment->job, job ? sg_env_setting(env, SG_COMPONENT_VARIABLE) ?: job : NULL);
	SG_COPY(assignment->user, sg_env_get(env, "SLURM_JOB_USER"));
	SG_COPY(assignment->group, sg_env_get(env, "SLURM_JOB_ACCOUNT"));
	assignment->partition = sg_env_get(env, "SLURM_JOB_PARTITION");
	assignment->qos = sg_env_get(env, "SLURM_JOB_QOS");
	assignment->ram_mib = ram_mib(env);
	assignment->shards_per_card = most_shards(env);
	sg_parse_int(sg_env_get(env, "SLURM_JOB_NUM_NODES"), &assignment->node_count);
	if (shard_count(env))
		assignment->uncapped_note =
			"this job's shards give no cap, as their number on each GPU is not known; see `slotgpu slurm prolog --help`";
	if (sg_parse_int(sg_env_get(env, "SLURM_RESTART_COUNT"), &restarts) && restarts < INT32_MAX)
		assignment->attempt = restarts + 1;
	return true;
}

/* ---- Its GPUs ---- */

static bool add_name(const char *gres, int index, struct sg_buffer *names, int *per_card)
{
	for (; index > 0 && (gres = strchr(gres, ',')); index--)
		gres++;
	if (!gres)
		return false;

	int length = (int)strcspn(gres, "*,");
	uint64_t shards;

	sg_buffer_add(names, "%s%.*s", names->length ? "," : "", length, gres);
	if (gres[length] == '*' && sg_scan_number(gres + length + 1, &shards))
		*per_card = (int)sg_min(sg_max(*per_card, shards), SG_WHOLE);
	return true;
}

/* The place of a number in a list of them, or SG_UNKNOWN. */
static int place_in(const char *numbers, int number)
{
	uint64_t found;

	for (int place = 0; (numbers = sg_scan_number(numbers, &found)); place++) {
		if (found == (uint64_t)number)
			return place;
		numbers += *numbers == ',';
	}
	return SG_UNKNOWN;
}

/* The task's GPUs by name, for the caller to free; NULL unless all of them are known so. */
static char *name_gpus(const struct sg_assignment *assignment, int *per_card)
{
	const struct sg_holding *holding = &assignment->holding;
	const char *known =
		holding->numbers ? holding->ids : sg_env_setting(assignment->env, SG_GRES_VARIABLE);

	if (!known)
		return NULL;

	SG_AUTO_FREE char *numbers = strdup(assignment->gpus);
	struct sg_buffer names = {.failed = !numbers};
	char *rest = numbers;

	for (const char *text; (text = sg_strsep(&rest, ","));) {
		int index = SG_UNKNOWN;

		if (sg_parse_int(text, &index) && holding->numbers)
			index = place_in(holding->numbers, index);
		if (index < 0 || !add_name(known, index, &names, per_card))
			names.failed = true;
	}
	return sg_buffer_take(&names);
}

static int count_entries(const char *list)
{
	int count = 1;

	for (; (list = strchr(list, ',')); list++)
		count++;
	return count;
}

/*
 * A device cgroup leaves exactly the task's cards open, whatever Slurm's numbers mean. It also
 * hides the other partitions of an AMD card, so that a number may fit no GPU at all.
 */
static bool follow_cgroup(const struct sg_gpus *node, int count, struct sg_gpus *gpus)
{
	struct sg_gpus open = {0};

	if (!sg_cgroup_open_gpus(node, gpus->count ? gpus->at : NULL, &open) ||
	    open.count != count) {
		sg_gpus_free(&open);
		return false;
	}
	sg_gpus_free(gpus);
	*gpus = open;
	return true;
}

/* Slurm tells a task only the sum of its shards, and each of its cards has one at least. */
static struct sg_limits part_of(struct sg_limits all, int shards, int cards)
{
	if (all.weight && shards >= cards) {
		uint32_t most = (uint32_t)sg_min((uint64_t)shards + 1 - cards, all.weight);

		all.memory_ppm = (uint32_t)((uint64_t)all.memory_ppm * most / all.weight);
		all.weight = most;
	}
	return all;
}

static bool resolve(const struct sg_assignment *assignment, const struct sg_scope *scope,
                    struct sg_grant *grant, struct sg_error *error)
{
	int shards = shard_count(assignment->env), per_card = 0;
	SG_AUTO_FREE char *names = name_gpus(assignment, &per_card);
	bool is_found =
		sg_names_resolve(scope, names ?: assignment->gpus, SG_NAMES_SHARES | SG_NAMES_SLURM,
	                         &grant->gpus, NULL, error);

	if (!is_found && !follow_cgroup(scope->gpus, count_entries(assignment->gpus), &grant->gpus))
		return false;
	if (sg_cgroup_denies_any(&grant->gpus))
		follow_cgroup(scope->gpus, grant->gpus.count, &grant->gpus);

	/* A job inherits the shards of the job that submitted it, so its allocation comes first. */
	if (assignment->holding.ids)
		grant->share = part_of(assignment->holding.limits, assignment->step[0] ? shards : 0,
		                       grant->gpus.count);
	else if (shards >= grant->gpus.count && per_card)
		grant->share = part_of(
			(struct sg_limits){.memory_ppm = SG_WHOLE, .weight = (uint32_t)per_card},
			shards, grant->gpus.count);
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
	.node_variable = "SLURMD_NODENAME",
	.numbers_node = true,
	.read = read_assignment,
	.resolve = resolve,
};
