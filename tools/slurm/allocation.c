#include "slurm/allocation.h"

#include <unistd.h>

#include "core/scheduler/slurm.h"
#include "core/setup/job_setup.h"
#include "core/state/state.h"
#include "core/state/status_file.h"
#include "util/cli.h"

#define GPUS_VARIABLE "SLURM_JOB_GPUS"

/* ---- What the job holds ---- */

static void add_number(struct sg_buffer *numbers, uint64_t number)
{
	sg_buffer_add(numbers, "%s%d", numbers->length ? "," : "", (int)number);
}

/* As "0,2-3". A GPU of each type comes in a list of its own. */
static void mark_ranges(const char *text, bool is_held[SG_MAX_GPUS])
{
	for (uint64_t first, last; (text = sg_scan_number(text, &first)); text += *text == ',') {
		last = first;
		if (*text == '-' && !(text = sg_scan_number(text + 1, &last)))
			return;
		while (first <= last && first < SG_MAX_GPUS)
			is_held[first++] = true;
	}
}

/* As "0/4,3/4", with an entry for each GPU of the node. */
static void mark_shares(const char *text, bool is_held[SG_MAX_GPUS], struct sg_slurm_share *shares)
{
	uint64_t part, whole;

	for (int i = 0; i < SG_MAX_GPUS && (text = sg_scan_number(text, &part)) && *text == '/' &&
	                (text = sg_scan_number(text + 1, &whole));
	     i++) {
		if (part && part <= whole && whole <= UINT32_MAX) {
			is_held[i] = true;
			shares[i] = (struct sg_slurm_share){(uint32_t)part, (uint32_t)whole};
		}
		text += *text == ',';
	}
}

static enum sg_division division_of(const char *resource)
{
	return sg_skip_prefix(resource, "shard:") || sg_skip_prefix(resource, "shard(") ? SG_SHARDS
	       : sg_skip_prefix(resource, "mps:") || sg_skip_prefix(resource, "mps(")
	               ? SG_MPS
	               : SG_UNDIVIDED;
}

/* Slurm before 23.11 gives only a count of shards, which is on one card. Its variable has that. */
static bool take_count(struct sg_slurm_allocation *allocation, const struct sg_gres_conf *conf,
                       const char *gres)
{
	const char *count = strstr(gres, "(CNT:");
	uint64_t part;
	int number;

	if (!count || !sg_scan_number(count + strlen("(CNT:"), &part) ||
	    allocation->division != SG_SHARDS ||
	    !sg_parse_int(sg_env_setting(environ, GPUS_VARIABLE), &number) ||
	    number >= conf->count || part > (uint64_t)conf->gpus[number].shards)
		return false;
	SG_FORMAT(allocation->numbers, "%d", number);
	allocation->shares[0] =
		(struct sg_slurm_share){(uint32_t)part, (uint32_t)conf->gpus[number].shards};
	return true;
}

/* A job that has a card of its own is no backfill. */
static void take_backfill(struct sg_slurm_allocation *allocation, const struct sg_gres_conf *conf,
                          const bool is_lent[SG_MAX_GPUS], bool is_held[SG_MAX_GPUS])
{
	if (memchr(is_held, true, SG_MAX_GPUS))
		return;
	for (int i = 0; i < conf->backfill_count; i++)
		if (is_lent[i] && conf->backfill[i] != SG_UNKNOWN)
			is_held[conf->backfill[i]] = allocation->is_backfill = true;
}

/* From the job's GRES on this node, as scontrol shows it. */
static bool take_gres(struct sg_slurm_allocation *allocation, const struct sg_gres_conf *conf,
                      const char *gres)
{
	struct sg_buffer numbers = {.data = allocation->numbers,
	                            .capacity = sizeof allocation->numbers,
	                            .is_fixed = true};
	struct sg_slurm_share shares[SG_MAX_GPUS] = {0};
	bool is_held[SG_MAX_GPUS] = {0}, is_lent[SG_MAX_GPUS] = {0};
	int count = 0;

	*allocation->numbers = '\0';
	for (const char *resource = gres; *resource; resource += strspn(resource, "),")) {
		const char *detail = resource + strcspn(resource, "(,");
		enum sg_division division = division_of(resource);

		if (division) {
			allocation->division = division;
			mark_shares(detail + (*detail == '('), is_held, shares);
		} else if (sg_skip_prefix(resource, "gpu:") && sg_skip_prefix(detail, "(IDX:")) {
			mark_ranges(sg_skip_prefix(detail, "(IDX:"), is_held);
		} else if (sg_skip_prefix(resource, SG_BACKFILL_GRES) &&
		           sg_skip_prefix(detail, "(IDX:")) {
			mark_ranges(sg_skip_prefix(detail, "(IDX:"), is_lent);
		}
		resource = detail + (*detail == '(' ? strcspn(detail, ")") : 0);
	}
	take_backfill(allocation, conf, is_lent, is_held);
	for (int i = 0; i < SG_MAX_GPUS; i++)
		if (is_held[i]) {
			add_number(&numbers, (uint64_t)i);
			allocation->shares[count++] = shares[i];
		}
	return count || !allocation->division || take_count(allocation, conf, gres);
}

static bool may_be_divided(const struct sg_gres_conf *conf)
{
	for (int i = 0; i < conf->count; i++)
		if (conf->gpus[i].shards)
			return true;
	return sg_env_get(environ, "CUDA_MPS_ACTIVE_THREAD_PERCENTAGE") || !conf->count;
}

bool sg_slurm_allocation_learn(struct sg_slurm_allocation *allocation,
                               const struct sg_gres_conf *conf, bool is_step, int attempt)
{
	const char *numbers = sg_env_setting(environ, GPUS_VARIABLE);
	bool has_cards = allocation->node->count;
	struct sg_slurm_job *told = &allocation->told;

	allocation->is_unmanaged =
		has_cards && !conf->count && !numbers && sg_slurm_node_lacks_gpus(conf->node_name);

	/*
	 * The controller is spared where it could add nothing, as for every job on a node with no
	 * GPU.
	 */
	if (has_cards && (is_step || !attempt || allocation->is_unmanaged ||
	                  (numbers ? may_be_divided(conf) : conf->backfill_count))) {
		sg_slurm_job_ask(told, allocation->job, conf->node_name);
		return told->state == SG_SLURM_RUNNING && take_gres(allocation, conf, told->gres);
	}
	told->attempt = attempt ?: 1;
	sg_scan_number(sg_env_get(environ, "SLURM_JOB_START_TIME") ?: "", &told->start);
	return SG_FORMAT(allocation->numbers, "%s", numbers ?: "");
}

/* ---- Its ledger ---- */

/* In a Prolog, only the effective ids are the user's. */
static bool user_can_open(const struct sg_gpu *gpu)
{
	char file[SG_DEVICE_FILE_SIZE];

	sg_gpu_device_file(gpu, file);
	return sg_gpu_can_open(gpu) && (euidaccess(file, R_OK | W_OK) == 0 || errno == ENOENT);
}

/* One vendor's, as a slot has no more. */
static char *open_cards(const struct sg_gpus *node)
{
	struct sg_buffer ids = {0};
	const struct sg_gpu *first = NULL;

	SG_EACH_GPU(gpu, node)
		if (user_can_open(gpu) && gpu->vendor == (first = first ?: gpu)->vendor)
			sg_buffer_add(&ids, "%s%s", ids.length ? "," : "", gpu->id);
	return sg_or_die(sg_buffer_take(&ids));
}

/* A job can set any variable for its steps, so what the controller has said comes first. */
static char *told_or_given(const char *name, const char *told)
{
	return sg_text("%s=%s", name, *told ? told : sg_env_get(environ, name) ?: "");
}

/* Plans the job as its batch script would, were it given no settings of its own. */
static bool plan(const struct sg_slurm_allocation *allocation, struct sg_job_setup *setup)
{
	static const char *const kept[] = {
		"SLURM_JOB_USER", "SLURM_JOB_ACCOUNT", SG_GRES_VARIABLE,  "SLOTGPU_CONFIG",
		"SLOTGPU_MAP",    SG_STATE_VARIABLE,   "XDG_RUNTIME_DIR", "TMPDIR"};
	static char *env[SG_COUNT(kept) + 7];
	const char *instances = sg_env_get(environ, "CUDA_VISIBLE_DEVICES") ?: "";
	SG_AUTO_FREE char *cards = allocation->is_unmanaged ? open_cards(allocation->node) : NULL;
	char **next = env;

	for (size_t i = 0; i < SG_COUNT(kept); i++)
		if (sg_env_get(environ, kept[i]))
			*next++ = sg_text("%s=%s", kept[i], sg_env_get(environ, kept[i]));
	*next++ = sg_text("SLURM_JOB_ID=%s", allocation->job);
	*next++ = "SLURM_TASK_PID=0";
	*next++ = told_or_given("SLURM_JOB_PARTITION", allocation->told.partition);
	*next++ = told_or_given("SLURM_JOB_QOS", allocation->told.qos);
	*next++ = sg_text(GPUS_VARIABLE "=%s", cards ?: allocation->numbers);

	/* Only this variable names MIG instances, and a step's may name just some of the job's. */
	if (strstr(instances, "MIG-")) {
		const char *own = sg_env_setting(environ, "SLURM_STEP_GPUS") ?: allocation->numbers;

		if (allocation->lifetime != SG_HELD && strcmp(own, allocation->numbers) != 0)
			return false;
		*next++ = sg_text("CUDA_VISIBLE_DEVICES=%s", instances);
	}
	setup->env = env;
	return sg_job_setup_plan(setup) == SG_READY && setup->marker.policy.mode != SG_MODE_OFF;
}

static uint32_t share_ppm(const struct sg_slurm_allocation *allocation, int place)
{
	const struct sg_slurm_share *share = &allocation->shares[place];

	/* Where Slurm gives out no GPU, only a job that has the node to itself holds any. */
	if (allocation->is_unmanaged)
		return allocation->told.is_exclusive ? SG_WHOLE : 0;
	return share->whole ? (uint32_t)((uint64_t)share->part * SG_WHOLE / share->whole)
	                    : SG_WHOLE;
}

/*
 * Slurm counts whole seconds. Our own time is the finer if it follows at once, as in a Prolog. A
 * job that is first seen later gets Slurm's second, as its end will.
 */
static uint64_t refine_start(uint64_t now_ns, uint64_t start_seconds)
{
	uint64_t start_ns = sg_times(start_seconds, SG_SECOND);

	if (!start_seconds || now_ns < start_ns + SG_SECOND)
		return now_ns;
	return now_ns < start_ns + 2 * SG_SECOND ? start_ns + SG_SECOND - SG_MS : start_ns;
}

static void describe(const struct sg_slurm_allocation *allocation, struct sg_job_setup *setup,
                     struct sg_ledger_identity *identity)
{
	uint32_t largest_ppm = 0;

	sg_marker_name_machine(&setup->marker);
	sg_job_setup_identity(setup, allocation->job, &setup->given, identity);
	identity->attempt = (uint32_t)allocation->told.attempt;
	identity->start_ns = refine_start(identity->start_ns, allocation->told.start);
	identity->lifetime = SG_WITH_STEPS; /* until it has all of its GPUs */
	identity->limits = (struct sg_limits){0};
	if (allocation->is_unmanaged)
		SG_COPY(identity->assigned_by, "the node, whose GPUs Slurm does not give out");
	else
		SG_FORMAT(identity->assigned_by, "%s=%s",
		          allocation->is_backfill ? SG_BACKFILL_GRES : GPUS_VARIABLE,
		          allocation->numbers);

	/* MPS limits a job's threads by itself, and promises it no part of the memory. */
	for (int i = 0; i < setup->given.gpus.count && allocation->division == SG_SHARDS; i++) {
		uint32_t ppm = share_ppm(allocation, i);
		uint32_t cap_ppm = setup->marker.policy.shard_cap == SG_ON ? ppm : 0;

		setup->given.gpus.at[i].part.memory_ppm = cap_ppm;
		if (ppm > largest_ppm)
			identity->limits = (struct sg_limits){
				.memory_ppm = cap_ppm,
				.weight = (uint32_t)sg_min(allocation->shares[i].part,
			                                   SG_HEAVIEST_WEIGHT)};
		largest_ppm = (uint32_t)sg_max(largest_ppm, ppm);
	}
	if (allocation->is_backfill || sg_limits_are_backfill(&setup->given.limits))
		identity->limits.class = SG_BACKFILL;
}

/* Root's prolog cannot know which of the user's own directories the job's tasks would look in. */
static struct sg_ledger *enter(const struct sg_slurm_allocation *allocation,
                               struct sg_job_setup *setup,
                               const struct sg_ledger_identity *identity, char path[PATH_MAX])
{
	struct sg_ledger *ledger = NULL;
	char directory[PATH_MAX];
	struct sg_error unused;

	if (allocation->lifetime != SG_HELD)
		return sg_job_setup_enter(setup, identity, false, path);
	for (enum sg_state_place place = 0; !ledger && sg_state_is_shared(place); place++)
		if (sg_state_path(place, environ, directory))
			ledger = sg_ledger_enter(directory, identity, false, path, &unused);
	return ledger;
}

void sg_slurm_allocation_open(const struct sg_slurm_allocation *allocation)
{
	struct sg_job_setup setup __attribute__((cleanup(sg_job_setup_free))) = {0};
	struct sg_ledger_identity identity;
	char path[PATH_MAX];

	if (strlen(GPUS_VARIABLE "=") + strlen(allocation->numbers) >=
	            sizeof identity.assigned_by ||
	    !plan(allocation, &setup))
		return;
	describe(allocation, &setup, &identity);

	struct sg_ledger *ledger = enter(allocation, &setup, &identity, path);

	if (!ledger)
		return;
	sg_job_setup_control(&setup, ledger);
	SG_EACH_GPU(gpu, &setup.given.gpus)
		sg_ledger_gpu(ledger, gpu, share_ppm(allocation, (int)(gpu - setup.given.gpus.at)));

	/* A task may have made the ledger before, with only its step's GPUs. */
	if (strncmp(ledger->identity.assigned_by, identity.assigned_by,
	            sizeof identity.assigned_by) == 0 &&
	    ledger->identity.limits.memory_ppm == identity.limits.memory_ppm)
		ledger->identity.lifetime =
			(uint32_t)sg_max(ledger->identity.lifetime, allocation->lifetime);
	sg_status_file_post(path, ledger, SG_UNKNOWN, false);
	sg_ledger_unmap(ledger);
}
