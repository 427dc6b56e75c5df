#include "launch.h"

#include <stdlib.h>
#include <unistd.h>

#include "core/base/system.h"
#include "core/base/text.h"
#include "launch/supervisor.h"
#include "query/node.h"
#include "query/runtime_devices.h"
#include "records/record.h"
#include "util/cli.h"
#include "util/preload.h"

static bool ask_nvml(struct sg_gpus *node)
{
	SG_AUTO_QUERY struct sg_runtime_query query = {0};

	sg_runtime_query_run(&query, 1u << SG_API_NVML, node);
	sg_runtime_devices_complete(&query, node);
	return query.count > 0;
}

/* Asking a runtime takes time, so it is done only where sysfs and the map were not enough. */
static bool needs_nvml(const struct sg_job_setup *setup, enum sg_job_setup_outcome outcome)
{
	if (setup->is_inside)
		return false;
	if (outcome == SG_REFUSED)
		return access("/dev/nvidiactl", F_OK) == 0;
	SG_EACH_GPU(gpu, sg_slot_gpus_of(&setup->marker.slot, SG_NVIDIA))
		if (sg_gpu_is_mig(gpu) || !gpu->uuid[0])
			return true;
	return false;
}

static bool check_opencl(struct sg_job_setup *setup, struct sg_error *error)
{
	SG_AUTO_QUERY struct sg_runtime_query query = {0};

	if (setup->is_inside || setup->marker.policy.mode != SG_MODE_ENFORCE ||
	    !sg_gpus_have_vendor(&setup->marker.slot.gpus, SG_OPENCL))
		return true;
	sg_runtime_query_run(&query, 1u << SG_API_OPENCL, &setup->site.gpus);
	SG_EACH_GPU(gpu, &setup->marker.slot.gpus)
		if (!sg_node_check_opencl(&query, gpu, error))
			return false;
	return true;
}

static enum sg_job_setup_outcome plan_with(const struct sg_settings *settings,
                                           struct sg_job_setup *setup,
                                           sg_complete_node_fn *complete_node)
{
	sg_job_setup_free(setup);
	*setup = (struct sg_job_setup){.env = environ,
	                               .options = *settings,
	                               .wants_record = true,
	                               .prints_warning = true,
	                               .complete_node = complete_node};
	return sg_job_setup_plan(setup);
}

enum sg_job_setup_outcome sg_launch_plan(const struct sg_settings *settings,
                                         struct sg_job_setup *setup)
{
	enum sg_job_setup_outcome outcome = plan_with(settings, setup, NULL);
	struct sg_error error;

	if (needs_nvml(setup, outcome))
		outcome = plan_with(settings, setup, ask_nvml);
	if (outcome == SG_READY && !check_opencl(setup, &error)) {
		SG_COPY(setup->marker.note, error.text);
		return SG_REFUSED;
	}
	if (outcome == SG_READY && !setup->is_inside && !setup->has_policy_file &&
	    sg_env_setting(setup->env, "SLOTGPU_CONFIG"))
		sg_complain(
			"SLOTGPU_CONFIG names %s, which does not exist; using the default policy",
			sg_policy_path(setup->env));
	return outcome;
}

const char *sg_launch_commit(struct sg_job_setup *setup, enum sg_job_setup_outcome outcome,
                             const char *library)
{
	const struct sg_marker *marker = &setup->marker;

	if (outcome == SG_READY)
		environ = sg_or_die(sg_job_setup_commit(setup));
	if (setup->warning[0] && marker->policy.mode == SG_MODE_ENFORCE)
		sg_complain("%s", setup->warning);
	if (marker->policy.mode != SG_MODE_OFF)
		sg_preload_add(library);
	if (marker->policy.mode != SG_MODE_OFF && outcome == SG_READY)
		sg_command_parent =
			(struct sg_parent){sg_env_get(environ, SG_MARKER_VARIABLE), library};
	return marker->ledger_count > setup->first_depth ? marker->ledgers[marker->ledger_count - 1]
	                                                 : NULL;
}

json_t *sg_launch_record(const char *ledger_path, struct sg_error *error)
{
	struct sg_ledger_copy copy;

	if (!sg_ledger_read(ledger_path, &copy, error)) {
		sg_error_prefix(error, "%s: ", ledger_path);
		return NULL;
	}
	copy.has_ended = true; /* only this process keeps the job alive */

	json_t *record = sg_record_from_ledger(&copy);

	free(copy.ledger);
	return record;
}

json_t *sg_launch_finish(const struct sg_job_setup *setup, const char *ledger_path,
                         struct sg_error *error)
{
	struct sg_ledger *live = sg_ledger_map(ledger_path, error);

	if (!live)
		return NULL;
	sg_ledger_touch(live);
	sg_ledger_unmap(live);

	json_t *record = sg_launch_record(ledger_path, error);
	SG_AUTO_FREE char *summary =
		record && sg_launch_wants_summary(setup) ? sg_record_summary(record) : NULL;

	if (summary)
		sg_complain("%s", summary);
	return record;
}

bool sg_launch_wants_summary(const struct sg_job_setup *setup)
{
	return setup->marker.policy.summary && setup->marker.slot.gpus.count;
}
