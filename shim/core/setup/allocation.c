#include "core/setup/allocation.h"

#include <stdlib.h>
#include <string.h>

#include "core/base/system.h"
#include "core/base/text.h"
#include "core/gpu/cgroup.h"
#include "core/gpu/discover.h"
#include "core/scheduler/slurm.h"
#include "core/state/state.h"

struct sg_ledger *sg_allocation_map(char *const *env, const char *job, char path[PATH_MAX])
{
	struct sg_ledger *ledger = NULL;
	char directory[PATH_MAX];

	for (enum sg_state_place place = 0; !ledger && place < SG_STATE_PLACE_COUNT; place++)
		if (sg_state_path(place, env, directory))
			ledger = sg_ledger_find_allocated(directory, job, path);
	return ledger;
}

static void add_id(struct sg_buffer *ids, const char *id)
{
	sg_buffer_add(ids, "%s%.*s", ids->length ? "," : "", SG_ID_SIZE, id);
}

/* Under `mode = observe`, cards that the job has used without holding them come last. */
static char *held_ids(const struct sg_ledger *ledger)
{
	struct sg_buffer ids = {0};

	for (uint32_t i = 0; i < ledger->identity.gpu_capacity; i++)
		if (ledger->gpus[i].is_described)
			add_id(&ids, ledger->gpus[i].id);
	return sg_buffer_take(&ids);
}

/* A login that has been adopted into a job's cgroup may open just that job's cards. */
static char *open_ids(void)
{
	struct sg_gpus node = {0}, open = {0};
	struct sg_buffer ids = {0};

	if (sg_discover("", &node) && sg_cgroup_open_gpus(&node, NULL, &open))
		SG_EACH_GPU(gpu, &open)
			add_id(&ids, gpu->id);
	sg_gpus_free(&node);
	sg_gpus_free(&open);
	return sg_buffer_take(&ids);
}

void sg_allocation_find(struct sg_allocation *allocation, struct sg_assignment *assignment)
{
	struct sg_holding *holding = &assignment->holding;
	const struct sg_ledger *ledger = allocation->ledger =
		sg_allocation_map(assignment->env, assignment->job, allocation->path);

	allocation->ids = ledger ? held_ids(ledger) : assignment->is_visitor ? open_ids() : NULL;
	if (!allocation->ids)
		return;
	holding->ids = allocation->ids;
	if (ledger) {
		const char *text = ledger->identity.assigned_by;
		const char *numbers = strnlen(text, sizeof ledger->identity.assigned_by) <
		                                      sizeof ledger->identity.assigned_by
		                              ? strchr(text, '=')
		                              : NULL;

		holding->numbers = numbers ? numbers + 1 : NULL;
		holding->limits = ledger->identity.limits;
		assignment->uncapped_note = NULL;
	}

	/* A step names its own cards, unless the scheduler has no names for any. */
	if (assignment->step[0] && ledger && holding->numbers &&
	    !sg_skip_prefix(ledger->identity.assigned_by, SG_BACKFILL_GRES))
		return;

	const char *all = holding->numbers ?: holding->ids;

	if (*all && sg_names_mean_none(assignment->gpus))
		assignment->gpus = all;
}

void sg_allocation_inherit(struct sg_allocation *allocation, const struct sg_assignment *assignment,
                           const char *marker, struct sg_settings *settings)
{
	static const enum sg_setting applied[] = {SG_SET_JOB, SG_SET_MEMORY, SG_SET_WEIGHT,
	                                          SG_SET_LIMIT, SG_SET_CLASS};
	const struct sg_scheduler *scheduler = assignment->scheduler;

	if (!assignment->step[0] || !sg_marker_field(marker, "inner") ||
	    !sg_marker_records(marker, assignment->env, scheduler->job_variables[0].name))
		return;
	if (!sg_marker_decode(&allocation->inherited, marker)) {
		sg_marker_free(&allocation->inherited);
		return;
	}
	allocation->is_inherited_here =
		!sg_marker_is_foreign(marker) &&
		sg_marker_records(marker, assignment->env, scheduler->node_variable);
	for (size_t i = 0; i < SG_COUNT(applied); i++) {
		const char *variable = sg_setting_names[applied[i]].variable;

		if (settings->value[applied[i]] == sg_env_get(assignment->env, variable) &&
		    sg_marker_records(marker, assignment->env, variable))
			settings->value[applied[i]] = NULL;
	}
}

void sg_allocation_narrow(const struct sg_allocation *allocation, struct sg_slot *slot)
{
	if (!allocation->ledger)
		return;
	SG_EACH_GPU(gpu, &slot->gpus) {
		const struct sg_ledger_gpu *entry = sg_ledger_find_gpu(allocation->ledger, gpu->id);
		uint32_t share_ppm = entry ? entry->share_ppm : 0;

		if (share_ppm && share_ppm < slot->limits.memory_ppm)
			gpu->part.memory_ppm = share_ppm;
		else if (!slot->limits.memory_ppm && share_ppm < SG_WHOLE)
			slot->turn_ppm = share_ppm;
	}
}

void sg_allocation_free(struct sg_allocation *allocation)
{
	if (allocation->ledger)
		sg_ledger_unmap(allocation->ledger);
	free(allocation->ids);
	sg_marker_free(&allocation->inherited);
	allocation->ledger = NULL;
	allocation->ids = NULL;
}
