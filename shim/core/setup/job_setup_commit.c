/* The second half of job_setup.h: what is done once the job is planned. */
#include "core/setup/job_setup.h"

#include "core/base/system.h"
#include "core/base/text.h"
#include "core/base/trace.h"
#include "core/setup/affinity.h"
#include "core/setup/environment.h"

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

	sg_marker_name_machine(marker);
	if (setup->wants_record && marker->policy.local_cpus &&
	    marker->policy.mode == SG_MODE_ENFORCE)
		sg_affinity_keep_near(&marker->slot.gpus);
	if (setup->wants_record && marker->policy.mode != SG_MODE_OFF)
		sg_job_setup_records(setup);
	if (!find_siblings(setup) || !sg_job_setup_variables(setup, &variables))
		return NULL;
	if (!marker->note[0] && !setup->prints_warning)
		SG_COPY(marker->note, setup->warning);

	SG_AUTO_FREE char *text = sg_marker_encode(marker, setup->env);

	trace_setup(setup, &variables);
	setup->site_env = NULL; /* the job's environment shares its strings */
	return text ? sg_environment_build(setup->env, text, &variables) : NULL;
}
