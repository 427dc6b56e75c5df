/* The second half of job_setup.h: the job's ledger and its environment. */
#include "core/setup/job_setup.h"

#include <inttypes.h>
#include <string.h>
#include <sys/utsname.h>
#include <unistd.h>

#include "core/base/system.h"
#include "core/base/text.h"
#include "core/base/trace.h"
#include "core/setup/affinity.h"
#include "core/setup/environment.h"
#include "core/setup/ranks.h"
#include "core/state/ledger_file.h"
#include "core/state/state.h"
#include "core/state/status_file.h"

#define SPARE_LEDGER_GPUS 2 /* for MIG instances and OpenCL devices, which sysfs does not count */

static void describe_job(const struct sg_job_setup *setup, struct sg_ledger_identity *identity)
{
	const struct sg_marker *marker = &setup->marker;
	const struct sg_scheduler *scheduler = setup->assignment.scheduler;
	const char *job = setup->settings.value[SG_SET_JOB] ?: setup->assignment.job;
	int capacity = marker->slot.gpus.count;

	/* Later steps of a named job may bring other GPUs, and an observed job may use any. */
	if ((*job || marker->policy.mode == SG_MODE_OBSERVE) && setup->site.gpus.count > capacity)
		capacity = setup->site.gpus.count;
	*identity = (struct sg_ledger_identity){
		.attempt = setup->assignment.attempt ? (uint32_t)setup->assignment.attempt : 1,
		.mode = marker->policy.mode,
		.gid = getegid(),
		.gpu_capacity = (uint32_t)(capacity + (*job && capacity ? SPARE_LEDGER_GPUS : 0)),
		.start_ns = sg_realtime_ns(),
		.limits = marker->slot.limits,
		.has_steps = scheduler && scheduler->has_steps && *job &&
	                     !setup->settings.value[SG_SET_JOB],
	};
	if (*job)
		SG_COPY(identity->job, job);
	else
		SG_FORMAT(identity->job, "%012" PRIx64, sg_random() >> 16);
	SG_COPY(identity->host, marker->host);
	SG_COPY(identity->boot_id, marker->boot_id);
	SG_COPY(identity->parent, setup->parent);
	SG_COPY(identity->slot, marker->slot.name);
	SG_COPY(identity->user, setup->assignment.user);
	SG_COPY(identity->group, setup->assignment.group);
	SG_COPY(identity->assigned_by, setup->assigned_by);
}

/* Tries each state directory. The error is that of the node's, which is the one to mend. */
static struct sg_ledger *enter_anywhere(const struct sg_job_setup *setup,
                                        const struct sg_ledger_identity *identity,
                                        char path[PATH_MAX], struct sg_error *first_error)
{
	bool may_retry = setup->settings.value[SG_SET_JOB] != NULL;
	struct sg_ledger *ledger = NULL;
	struct sg_error later_error;
	char directory[PATH_MAX];

	sg_error_set(first_error, "the state directory's path is too long");
	for (enum sg_state_place place = 0; !ledger && place < SG_STATE_PLACE_COUNT; place++) {
		struct sg_error *error = place == SG_STATE_NODE ? first_error : &later_error;

		if (sg_state_path(place, setup->env, directory) &&
		    sg_state_prepare(place, directory, error))
			ledger = sg_ledger_enter(directory, identity, may_retry, path, error);
	}
	return ledger;
}

/* Whether this task was given only some of its step's GPUs, and no setting names its own. */
static bool is_rank(const struct sg_job_setup *setup)
{
	const struct sg_marker *marker = &setup->marker;

	return marker->policy.mode == SG_MODE_ENFORCE && marker->slot.gpus.count &&
	       marker->slot.gpus.count < setup->assignment.step_gpu_count &&
	       !setup->settings.value[SG_SET_SLOT] && !setup->settings.value[SG_SET_GPUS];
}

static void begin_record(struct sg_job_setup *setup)
{
	struct sg_marker *marker = &setup->marker;
	struct sg_ledger_identity identity;
	struct sg_error error;
	char path[PATH_MAX];

	describe_job(setup, &identity);
	SG_COPY(marker->job, identity.job);
	marker->first_pid = getpid();

	struct sg_ledger *ledger = enter_anywhere(setup, &identity, path, &error);

	if (!ledger) {
		if (!marker->note[0])
			SG_FORMAT(marker->note,
			          "this job's GPU use is not recorded: %s; set "
			          "SLOTGPU_STATE_DIR to a directory that it can write",
			          error.text);
		return;
	}
	SG_EACH_GPU(gpu, &marker->slot.gpus)
		if (!sg_ledger_gpu(ledger, gpu, sg_slot_share_ppm(&marker->slot, gpu)))
			ledger->is_degraded = true;
	if (marker->note[0])
		sg_ledger_note(ledger, marker->note);
	setup->has_other_ranks =
		is_rank(setup) &&
		sg_ranks_meet(&marker->slot,
	                      setup->is_inside ? &setup->outer_gpus : &setup->site.gpus, ledger,
	                      setup->assignment.step_gpu_count);
	sg_status_file_post(path, ledger, SG_UNKNOWN, false);
	sg_ledger_unmap(ledger);

	marker->ledgers[marker->ledger_count] = strdup(path);
	setup->has_ledger = marker->ledgers[marker->ledger_count] != NULL;
	marker->ledger_count += setup->has_ledger;
}

/* Ranks that have jobs of their own still reach each other's cards, as NCCL expects. */
static bool find_siblings(struct sg_job_setup *setup)
{
	struct sg_marker *marker = &setup->marker;

	if (!marker->slot.gpus.count) {
		sg_gpus_free(&marker->siblings);
		return true;
	}
	SG_EACH_GPU(gpu, &setup->outer_gpus)
		if (!sg_gpus_find(&marker->slot.gpus, gpu->id) &&
		    !sg_gpus_add(&marker->siblings, gpu))
			return false;
	return true;
}

static void name_machine(struct sg_marker *marker)
{
	struct utsname system;

	if (uname(&system) == 0)
		SG_COPY(marker->host, system.nodename);
	sg_boot_id(marker->boot_id);
}

static void trace_setup(const struct sg_job_setup *setup, const struct sg_variables *variables)
{
	const char *destination = sg_trace_destination(sg_env_get(setup->env, SG_TRACE_VARIABLE));
	const struct sg_marker *marker = &setup->marker;
	struct sg_buffer ids = {0};

	if (!destination)
		return;
	SG_EACH_GPU(gpu, &marker->slot.gpus)
		sg_buffer_add(&ids, "%s%s", ids.length ? ", " : "", gpu->id);

	SG_AUTO_FREE char *list = sg_buffer_take(&ids);

	sg_trace_write(destination, "%s gives the GPUs: %s",
	               setup->assigned_by[0] ? setup->assigned_by : "the outer job",
	               list && *list ? list : "none");
	if (marker->note[0])
		sg_trace_write(destination, "%s", marker->note);
	if (marker->policy.mode != SG_MODE_ENFORCE)
		sg_trace_write(destination, "the policy's mode is %s",
		               sg_mode_words[marker->policy.mode]);
	for (int i = 0; i < SG_VARIABLE_COUNT; i++) {
		const char *old = sg_env_get(setup->env, sg_variable_names[i]),
			   *new = variables->value[i];

		if (old || new)
			sg_trace_write(destination, "%s %s%s%s and %s%s%s", sg_variable_names[i],
			               old ? "held \"" : "was not set", old ?: "", old ? "\"" : "",
			               new ? "becomes \"" : "is removed", new ?: "",
			               new ? "\"" : "");
	}
}

char **sg_job_setup_commit(struct sg_job_setup *setup)
{
	struct sg_marker *marker = &setup->marker;
	struct sg_variables variables;

	name_machine(marker);
	if (setup->wants_record && marker->policy.local_cpus &&
	    marker->policy.mode == SG_MODE_ENFORCE)
		sg_affinity_keep_near(&marker->slot.gpus);
	if (setup->wants_record && marker->policy.mode != SG_MODE_OFF &&
	    marker->ledger_count < SG_MAX_NESTING)
		begin_record(setup);
	if (!find_siblings(setup) || !sg_job_setup_variables(setup, &variables))
		return NULL;
	if (!marker->note[0] && !setup->prints_warning)
		SG_COPY(marker->note, setup->warning);

	SG_AUTO_FREE char *text = sg_marker_encode(marker, setup->env);

	trace_setup(setup, &variables);
	return text ? sg_environment_build(setup->env, text, &variables) : NULL;
}
