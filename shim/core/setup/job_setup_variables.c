/* Chooses the visibility variables with which a job starts. */
#include "core/setup/job_setup.h"

#include <stdlib.h>

#include "core/base/system.h"
#include "core/gpu/export.h"
#include "core/setup/own_variables.h"
#include "core/setup/ranks.h"

/* Whether the value lists exactly the slot, in the runtime's numbering of the whole node. */
static bool is_host_numbering(const struct sg_gpus *slot, const char *value)
{
	int entries = 0;

	for (uint64_t index; (value = sg_scan_number(value, &index)); value += *value == ',') {
		bool in_slot = false;

		SG_EACH_GPU(gpu, slot)
			in_slot |= (uint64_t)gpu->runtime_index == index;
		if (!in_slot)
			return false;
		entries++;
	}
	return entries == slot->count;
}

static void warn_of_replacement(struct sg_job_setup *setup, enum sg_variable variable,
                                const char *value)
{
	const struct sg_gpus *slot = &setup->marker.slot.gpus;
	const char *rank = setup->marker.lists[SG_LIST_RANK];
	char setting[100];

	if (!slot->count || !sg_visibility_is_read(slot, variable) ||
	    (rank && strcmp(value, rank) == 0))
		return;
	SG_FORMAT(setting, "%s=%s", sg_variable_names[variable], value);
	sg_job_setup_warn(
		setup, setting,
		"was set before the job started, and is dropped, so the job sees all of its "
		"GPUs; to narrow them, set it inside the job");
}

/* Keeps the visibility variables that the job chose, and drops those that number the whole node. */
static void keep_own_variables(struct sg_job_setup *setup, struct sg_variables *kept)
{
	const struct sg_scheduler *scheduler = setup->assignment.scheduler;
	const struct sg_gpus *slot = &setup->marker.slot.gpus;

	sg_own_variables(&setup->marker, setup->env, kept);
	for (enum sg_variable i = 0; i < SG_VARIABLE_COUNT && !setup->keeps_gpus; i++) {
		const char *value = kept->value[i];

		if (!value)
			continue;
		if ((scheduler && scheduler->sets[i]) || is_host_numbering(slot, value)) {
			kept->value[i] = NULL;
		} else if (!sg_visibility_fits(slot, i, value)) {
			kept->value[i] = NULL;
			if (!sg_visibility_covers(slot, i, value))
				warn_of_replacement(setup, i, value);
		}
	}
}

/* `auto` gives the kind of value that the scheduler or the outer job gave, and else numbers. */
static enum sg_export export_style(const struct sg_job_setup *setup)
{
	const struct sg_marker *marker = &setup->marker;
	const struct sg_scheduler *scheduler = setup->assignment.scheduler;

	if (marker->policy.export != SG_EXPORT_AUTO || !marker->slot.gpus.count)
		return marker->policy.export;

	enum sg_variable variable = sg_vendor(marker->slot.gpus.at[0].vendor)->driver_variable;
	const char *given = setup->is_inside ? marker->exported.value[variable] : NULL;

	if (scheduler && scheduler->sets[variable])
		given = sg_env_get(setup->env, sg_variable_names[variable]);
	return given && sg_is_uuid_list(given) ? SG_EXPORT_UUIDS : SG_EXPORT_AUTO;
}

/* False if memory ran out. */
static bool set_list(struct sg_marker *marker, enum sg_marker_list list, const char *text)
{
	free(marker->lists[list]);
	marker->lists[list] = text ? strdup(text) : NULL;
	return !text || marker->lists[list];
}

static bool note_lists(struct sg_job_setup *setup)
{
	struct sg_marker *marker = &setup->marker;
	const struct sg_assignment *assignment = &setup->assignment;

	/* A rank's own list says nothing of a job inside it. */
	if (marker->lists[SG_LIST_RANK])
		set_list(marker, SG_LIST_GIVEN, NULL);
	set_list(marker, SG_LIST_RANK, NULL);
	set_list(marker, SG_LIST_BARE, NULL);
	if (assignment->scheduler && (!set_list(marker, SG_LIST_GIVEN, assignment->gpus) ||
	                              !set_list(marker, SG_LIST_WHOLE, assignment->job_gpus)))
		return false;
	return sg_export_bare_numbers(&marker->slot.gpus, &setup->site.gpus,
	                              &marker->lists[SG_LIST_BARE]);
}

bool sg_job_setup_variables(struct sg_job_setup *setup, struct sg_variables *variables)
{
	struct sg_marker *marker = &setup->marker;

	if (marker->policy.mode != SG_MODE_ENFORCE) {
		sg_visibility_own(setup->env, &(struct sg_variables){0}, variables);
		return true;
	}

	enum sg_export style = export_style(setup);

	keep_own_variables(setup, variables);
	sg_export_free(&marker->exported);
	if (!sg_export_variables(&marker->slot.gpus, &setup->site.gpus, style, &marker->exported) ||
	    (!setup->keeps_gpus && !note_lists(setup)))
		return false;
	for (int i = 0; i < SG_VARIABLE_COUNT; i++)
		if (!variables->value[i])
			variables->value[i] = marker->exported.value[i];
	if (setup->has_other_ranks)
		marker->lists[SG_LIST_RANK] =
			sg_ranks_choose(&marker->slot.gpus, &marker->exported, variables);
	return true;
}
