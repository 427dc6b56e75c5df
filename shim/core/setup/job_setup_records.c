/*
 * Enters the ledgers of a new job, from the outside in: the scheduler's job, the jobs that a step
 * was started from, the step, and the job that the settings make.
 */
#include "core/setup/job_setup.h"

#include <inttypes.h>
#include <string.h>
#include <unistd.h>

#include "core/base/system.h"
#include "core/base/text.h"
#include "core/gpu/discover.h"
#include "core/setup/ranks.h"
#include "core/state/state.h"
#include "core/state/status_file.h"

#define SPARE_LEDGER_GPUS 2 /* for MIG instances and OpenCL devices, which sysfs does not count */

/* ---- One ledger ---- */

static bool has_steps(const struct sg_job_setup *setup)
{
	const struct sg_scheduler *scheduler = setup->assignment.scheduler;

	return scheduler && scheduler->has_steps && setup->assignment.job[0];
}

static bool may_start_steps(const struct sg_job_setup *setup)
{
	for (size_t row = 0; row < SG_SCHEDULER_COUNT; row++)
		if (sg_schedulers[row]->has_steps &&
		    sg_env_setting(setup->env, sg_schedulers[row]->job_variables[0].name))
			return true;
	return false;
}

void sg_job_setup_identity(const struct sg_job_setup *setup, const char *job,
                           const struct sg_slot *slot, struct sg_ledger_identity *identity)
{
	const struct sg_marker *marker = &setup->marker;
	bool may_be_joined = (job && *job) || may_start_steps(setup);
	uint32_t capacity = (uint32_t)slot->gpus.count;

	/* Those who join the job later may bring other GPUs, and an observed job may use any. */
	if (may_be_joined || marker->policy.mode == SG_MODE_OBSERVE)
		capacity = (uint32_t)sg_max(capacity, setup->site.gpus.count);
	*identity = (struct sg_ledger_identity){
		.attempt = 1,
		.mode = marker->policy.mode,
		.gid = getegid(),
		.gpu_capacity = capacity + (may_be_joined && capacity ? SPARE_LEDGER_GPUS : 0),
		.start_ns = sg_realtime_ns(),
		.limits = slot->limits,
	};
	if (job && *job)
		SG_COPY(identity->job, job);
	else
		SG_FORMAT(identity->job, "%012" PRIx64, sg_random() >> 16);
	SG_COPY(identity->host, marker->host);
	SG_COPY(identity->boot_id, marker->boot_id);
	SG_COPY(identity->parent, marker->job);
	SG_COPY(identity->slot, slot->name);
	SG_COPY(identity->user, setup->assignment.user);
	SG_COPY(identity->group, setup->assignment.group);
	SG_COPY(identity->assigned_by, setup->given_by);
}

/*
 * Jobs take turns only with those in the same directory, so an inner job stays beside its outer
 * one.
 */
static bool find_directory(const struct sg_job_setup *setup, enum sg_state_place place,
                           char directory[PATH_MAX])
{
	const struct sg_marker *marker = &setup->marker;

	if (place != SG_STATE_NODE || !marker->ledger_count ||
	    sg_env_setting(setup->env, SG_STATE_VARIABLE))
		return sg_state_path(place, setup->env, directory);

	const char *outer = marker->ledgers[marker->ledger_count - 1];

	return sg_format(directory, PATH_MAX, "%.*s", (int)(sg_last_name(outer) - outer - 1),
	                 outer);
}

/* A user with no directory of the node's is no fault, unless the site has set slotgpu up. */
static void note_detour(struct sg_job_setup *setup, const char *path, const struct sg_error *cause)
{
	char directory[PATH_MAX];
	struct stat status;

	if (setup->marker.note[0] || !find_directory(setup, SG_STATE_NODE, directory))
		return;
	if (setup->assignment.is_set_up_by_site ||
	    (sg_stat_at(AT_FDCWD, directory, &status) && (status.st_mode & S_IWOTH)))
		SG_FORMAT(
			setup->marker.note,
			"%.200s; so this job is recorded in %.*s, and takes no turns with jobs that are recorded elsewhere",
			cause->text, (int)sg_min(sg_last_name(path) - path - 1, 150), path);
}

static void note_policy(const struct sg_job_setup *setup, struct sg_ledger *ledger)
{
	struct sg_control *control = sg_ledger_control(ledger);

	if (control && setup->marker.policy.park_after_seconds.is_set)
		control->may_park = true;
}

struct sg_ledger *sg_job_setup_enter(struct sg_job_setup *setup,
                                     const struct sg_ledger_identity *identity, bool may_retry,
                                     char path[PATH_MAX])
{
	struct sg_error first_error, later_error; /* the node's directory is the one to mend */
	char directory[PATH_MAX];

	sg_error_set(&first_error, "the state directory's path is too long");
	for (enum sg_state_place place = 0; place < SG_STATE_PLACE_COUNT; place++) {
		struct sg_error *error = place == SG_STATE_NODE ? &first_error : &later_error;
		struct sg_ledger *ledger =
			find_directory(setup, place, directory) &&
					sg_state_prepare(place, directory, error)
				? sg_ledger_enter(directory, identity, may_retry, path, error)
				: NULL;

		if (ledger)
			note_policy(setup, ledger);
		if (ledger && place != SG_STATE_NODE)
			note_detour(setup, path, &first_error);
		if (ledger)
			return ledger;
	}
	if (!setup->marker.note[0])
		SG_FORMAT(setup->marker.note,
		          "this job's GPU use is not recorded: %s; set " SG_STATE_VARIABLE
		          " to a directory that it can write",
		          first_error.text);
	return NULL;
}

/* Returns its depth, or SG_UNKNOWN. */
static int add_to_marker(struct sg_marker *marker, const char *path, uint64_t run)
{
	int depth = marker->ledger_count;

	if (depth == SG_MAX_NESTING || !(marker->ledgers[depth] = strdup(path)))
		return SG_UNKNOWN;
	marker->runs[depth] = run;
	return marker->ledger_count++;
}

static void post(struct sg_job_setup *setup, struct sg_ledger *ledger, const char *path)
{
	if (setup->marker.note[0])
		sg_ledger_note(ledger, setup->marker.note);
	sg_status_file_post(path, ledger, SG_UNKNOWN, false);
	add_to_marker(&setup->marker, path, ledger->identity.run);
}

static void describe_gpus(struct sg_ledger *ledger, const struct sg_slot *slot)
{
	SG_EACH_GPU(gpu, &slot->gpus)
		if (!sg_ledger_gpu(ledger, gpu, sg_slot_share_ppm(slot, gpu)))
			ledger->is_degraded = true;
}

/* Returns the ledger for the caller to unmap, or NULL. */
static struct sg_ledger *enter(struct sg_job_setup *setup,
                               const struct sg_ledger_identity *identity,
                               const struct sg_slot *slot, bool may_retry)
{
	char path[PATH_MAX];

	if (setup->marker.ledger_count == SG_MAX_NESTING)
		return NULL;

	struct sg_ledger *ledger = sg_job_setup_enter(setup, identity, may_retry, path);

	SG_COPY(setup->marker.job, identity->job);
	if (ledger) {
		describe_gpus(ledger, slot);
		post(setup, ledger, path);
	}
	return ledger;
}

static bool has_all_limits(const struct sg_ledger *ledger, const struct sg_limits *limits)
{
	struct sg_limits had = ledger->identity.limits, both = had;

	sg_limits_narrow(&both, limits);
	both = sg_limits_difference(&both, &had);
	return !sg_limits_any(&both);
}

/* ---- The scheduler's job ---- */

/* If gres.conf does not say what the scheduler does, its cgroup has given the job other cards. */
static void correct_allocation(struct sg_ledger *ledger, const struct sg_slot *slot)
{
	int held = 0, unknown = 0;

	for (uint32_t i = 0; i < ledger->identity.gpu_capacity; i++)
		held += ledger->gpus[i].share_ppm != 0;
	SG_EACH_GPU(gpu, &slot->gpus)
		unknown += !sg_ledger_find_gpu(ledger, gpu->id);
	if (unknown && held == slot->gpus.count) {
		SG_EACH_GPU(gpu, &slot->gpus)
			sg_ledger_name_gpu(&ledger->gpus[gpu - slot->gpus.at], gpu);
	} else if (unknown) {
		describe_gpus(ledger, slot);
		sg_ledger_note(
			ledger,
			"a step has a GPU that is not among its job's; see `slotgpu doctor`");
		ledger->is_degraded = true;
	}
}

static struct sg_ledger *join_allocation(struct sg_job_setup *setup)
{
	struct sg_ledger *ledger = setup->allocation.ledger;
	char directory[PATH_MAX];

	SG_COPY(setup->marker.job, setup->assignment.job);
	correct_allocation(ledger, &setup->given);
	if (sg_state_path(SG_STATE_NODE, setup->env, directory) &&
	    !sg_skip_prefix(setup->allocation.path, directory))
		note_detour(setup, setup->allocation.path,
		            &(struct sg_error){"the node's state directory could not be used"});
	sg_ledger_add_first_process(ledger, sg_process_self());
	post(setup, ledger, setup->allocation.path);
	return ledger;
}

static struct sg_ledger *enter_schedulers_job(struct sg_job_setup *setup)
{
	struct sg_ledger_identity identity;

	/* A later step may have GPUs, also if this one has none. */
	if (has_steps(setup) && !setup->site.gpus.count)
		sg_discover("", &setup->site.gpus);
	sg_job_setup_identity(setup, setup->assignment.job, &setup->given, &identity);
	identity.attempt = (uint32_t)setup->assignment.attempt;
	identity.lifetime = has_steps(setup) ? SG_WITH_STEPS : SG_WHILE_RUNNING;

	/*
	 * A step's limits say nothing of its job's. A weight is billed to nobody, and only narrows.
	 */
	if (setup->assignment.step[0])
		identity.limits = (struct sg_limits){.class = identity.limits.class};
	else
		sg_limits_narrow(&identity.limits,
		                 &(struct sg_limits){.weight = setup->asked.weight});
	return enter(setup, &identity, &setup->given, false);
}

static void note_origin(struct sg_origin *origin, const struct sg_assignment *assignment)
{
	if (!assignment->scheduler)
		return;
	SG_COPY(origin->scheduler, assignment->scheduler->name);
	origin->shares_per_card =
		(uint32_t)sg_max(origin->shares_per_card,
	                         assignment->shares_per_card ?: assignment->shards_per_card);
	origin->node_count = (uint32_t)sg_max(origin->node_count, assignment->node_count);
	origin->has_slivers = assignment->has_slivers;
}

void sg_job_setup_control(const struct sg_job_setup *setup, struct sg_ledger *ledger)
{
	struct sg_control *control = sg_ledger_control(ledger);
	struct sg_limits limits = sg_ledger_limits(ledger), most = limits;

	if (!control)
		return;
	note_policy(setup, ledger);
	note_origin(&control->origin, &setup->assignment);
	SG_RAISE(&control->ram_bytes, setup->assignment.ram_mib * SG_MIB);
	sg_limits_lower(&most, &setup->marker.policy.most);

	/* The scheduler can evict only its own job, so a class that all of it asks for goes here.
	 */
	if (!setup->assignment.step[0] && !setup->assignment.is_visitor)
		sg_limits_narrow(&most, &(struct sg_limits){.class = setup->asked.class});
	most = sg_limits_difference(&most, &limits);
	if (!control->changes && sg_limits_any(&most))
		sg_limits_replace(&control->set, &most);
}

/* Whether this task was given only some of its step's GPUs, and no setting names its own. */
static bool is_rank(const struct sg_job_setup *setup)
{
	const struct sg_marker *marker = &setup->marker;

	return marker->policy.mode == SG_MODE_ENFORCE && marker->slot.gpus.count &&
	       marker->slot.gpus.count < setup->assignment.step_gpu_count &&
	       !setup->settings.value[SG_SET_SLOT] && !setup->settings.value[SG_SET_GPUS];
}

static void meet_ranks(struct sg_job_setup *setup, const struct sg_ledger *ledger)
{
	bool must_wait = !setup->allocation.ledger && !setup->assignment.is_only_rank;

	setup->has_other_ranks = sg_ranks_meet(
		&setup->marker.slot, setup->is_inside ? &setup->outer_gpus : &setup->site.gpus,
		ledger, must_wait ? setup->assignment.step_gpu_count : 0);
	sg_allocation_narrow(&setup->allocation, &setup->marker.slot);
}

/* ---- Jobs inside it ---- */

static void note_inner_job(struct sg_job_setup *setup, int depth)
{
	struct sg_inner_jobs *inner = &setup->marker.inner;

	if (depth != SG_UNKNOWN)
		inner->depths |= 1u << depth;
	SG_COPY(inner->name, setup->marker.job);
}

/* Returns whether the ledger holds the slot to all of its limits. */
static bool enter_inner_job(struct sg_job_setup *setup, const char *name,
                            bool is_inherited_by_steps)
{
	struct sg_slot *slot = &setup->marker.slot;
	struct sg_ledger_identity identity;

	sg_job_setup_identity(setup, name, slot, &identity);
	SG_COPY(identity.assigned_by, setup->assigned_by);

	struct sg_ledger *ledger = enter(setup, &identity, slot, name != NULL);

	if (is_inherited_by_steps)
		note_inner_job(setup, ledger ? setup->marker.ledger_count - 1 : SG_UNKNOWN);
	if (!ledger)
		return true;

	bool holds = has_all_limits(ledger, &slot->limits);

	sg_limits_narrow(&slot->limits, &ledger->identity.limits);
	sg_ledger_unmap(ledger);
	return holds;
}

/* On another node, the innermost of them has a record of its own, with the limits of all. */
static void join_inherited_jobs(struct sg_job_setup *setup)
{
	const struct sg_marker *from = &setup->allocation.inherited;

	setup->marker.inner.limits = from->inner.limits;
	if (!setup->allocation.is_inherited_here) {
		enter_inner_job(setup, from->inner.name, true);
		return;
	}
	SG_COPY(setup->marker.job, from->inner.name);
	for (int i = 0; i < from->ledger_count; i++)
		if (from->inner.depths >> i & 1)
			note_inner_job(setup, add_to_marker(&setup->marker, from->ledgers[i],
			                                    from->runs[i]));
}

static void enter_step(struct sg_job_setup *setup)
{
	struct sg_ledger_identity identity;
	char name[SG_JOB_ID_SIZE];

	SG_FORMAT(name, "%.200s.%s", setup->assignment.job, setup->assignment.step);
	sg_job_setup_identity(setup, name, &setup->given, &identity);

	struct sg_ledger *ledger = enter(setup, &identity, &setup->given, true);

	if (ledger)
		sg_ledger_unmap(ledger);
}

/* All tasks of a job get the same variables, and must share the job that those make. */
static const char *name_own_job(const struct sg_job_setup *setup, char name[SG_JOB_ID_SIZE])
{
	uint64_t hash = 0;

	if (setup->settings.value[SG_SET_JOB] || !has_steps(setup))
		return setup->settings.value[SG_SET_JOB];
	for (int i = 0; i < SG_FIRST_POLICY_SETTING; i++) {
		if (setup->options.value[i])
			return NULL;
		hash = sg_mix(hash + sg_hash(setup->settings.value[i] ?: ""));
	}
	sg_format(name, SG_JOB_ID_SIZE, "%012" PRIx64,
	          sg_mix(hash + sg_hash(setup->assignment.job)) >> 16);
	return name;
}

/* One that joins a running job with limits of its own becomes a job inside that one. */
static void enter_own_job(struct sg_job_setup *setup)
{
	bool is_inherited_by_steps = may_start_steps(setup);
	char name[SG_JOB_ID_SIZE];

	sg_limits_narrow(&setup->marker.inner.limits, &setup->asked);
	if (!enter_inner_job(setup, name_own_job(setup, name), is_inherited_by_steps))
		enter_inner_job(setup, NULL, is_inherited_by_steps);
}

void sg_job_setup_records(struct sg_job_setup *setup)
{
	struct sg_ledger *job = NULL;

	setup->marker.first_pid = getpid();
	if (setup->starts_schedulers_job)
		job = setup->allocation.ledger ? join_allocation(setup)
		                               : enter_schedulers_job(setup);
	if (job)
		sg_job_setup_control(setup, job);
	if (job && is_rank(setup))
		meet_ranks(setup, job);
	if (setup->allocation.inherited.inner.name[0])
		join_inherited_jobs(setup);
	if (job && setup->assignment.step[0] && !has_all_limits(job, &setup->given.limits))
		enter_step(setup);
	if (setup->starts_own_job)
		enter_own_job(setup);
	if (job && job != setup->allocation.ledger)
		sg_ledger_unmap(job);
}
