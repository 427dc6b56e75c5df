#include "condor/overrides.h"

#include "condor/knobs.h"
#include "core/scheduler/ad.h"
#include "util/cli.h"

/* A knob must still have a word of ours in it. */
struct need {
	const char *daemon, *name, *word, *loss;
	enum sg_override harm, harm_to_slivers;
};

static const struct need needs[] = {
	{"STARTER", "USER_JOB_WRAPPER", SG_WRAPPER_NAME, "jobs are neither capped nor recorded",
         SG_OVERRIDDEN_JOBS, SG_OVERRIDDEN_JOBS},
	{"STARTD", "MACHINE_RESOURCE_INVENTORY_GPUs", " condor inventory",
         "a restart will offer other GPUs than the drop-in describes", SG_OVERRIDDEN_CHECK,
         SG_OVERRIDDEN_CHECK},
	{"STARTD", "STARTD_ATTRS", SG_AD_SHARES, "jobs are not told the node's settings",
         SG_OVERRIDDEN_CHECK, SG_OVERRIDDEN_JOBS},
	{"STARTD", "STARTD_CRON_JOBLIST", "SLOTGPU", "the node's health is not checked",
         SG_OVERRIDDEN_CHECK, SG_OVERRIDDEN_CHECK},
	{"STARTD", "MODIFY_REQUEST_EXPR_REQUESTDISK", "SlotgpuChoice",
         "jobs could get a card that is in use", SG_NOT_OVERRIDDEN, SG_OVERRIDDEN_JOBS},
	{"STARTD", "MUST_MODIFY_REQUEST_EXPRS", "SlotgpuIsSteered",
         "jobs could get a card that is in use", SG_NOT_OVERRIDDEN, SG_OVERRIDDEN_JOBS},
	{"STARTD", "STARTD_PARTITIONABLE_SLOT_ATTRS", "SlotgpuHolds",
         "the slot cannot tell which cards are free", SG_NOT_OVERRIDDEN, SG_OVERRIDDEN_JOBS},
};

static void check(const char *knobs, const struct need *need, enum sg_override *worst,
                  struct sg_error *problem)
{
	SG_AUTO_FREE char *value = sg_knobs_get(knobs, need->daemon, need->name);
	enum sg_override harm =
		sg_knobs_have(knobs, "SlotgpuSteers") ? need->harm_to_slivers : need->harm;

	if (harm <= *worst || strstr(value, need->word))
		return;

	SG_AUTO_FREE char *origin = sg_knobs_origin(need->daemon, need->name);

	*worst = harm;
	sg_error_set(problem, "%.200s overrides slotgpu's %s with '%.100s', so %s", origin,
	             need->name, value, need->loss);
}

enum sg_override sg_overrides_find(const char *knobs, struct sg_error *problem)
{
	SG_AUTO_FREE char *starts = sg_knobs_start_names(knobs);
	enum sg_override worst = SG_NOT_OVERRIDDEN;

	for (size_t i = 0; i < SG_COUNT(needs); i++)
		check(knobs, &needs[i], &worst, problem);
	SG_EACH_PART(name, starts, " ")
		check(knobs,
		      &(struct need){"STARTD", name, "SlotgpuHealthy",
		                     "those slots take GPU jobs without its checks",
		                     SG_OVERRIDDEN_CHECK, SG_OVERRIDDEN_JOBS},
		      &worst, problem);
	return worst;
}

bool sg_overrides_have_drop_in(const char *knobs)
{
	return knobs && sg_knobs_have(knobs, "SLOTGPU_CARDS");
}
