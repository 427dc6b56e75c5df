#include "node.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "core/base/system.h"
#include "core/base/text.h"
#include "core/setup/job_setup.h"
#include "runtime_devices.h"
#include "util/cli.h"

/* Returns whether a scheduler or an outer `run` confines this process. */
static bool find_job_gpus(struct sg_gpus *gpus)
{
	SG_AUTO_FREE struct sg_job_setup *setup = sg_or_die(calloc(1, sizeof *setup));

	setup->env = environ;

	enum sg_job_setup_outcome outcome = sg_job_setup_plan(setup);
	bool is_confined = outcome != SG_NO_JOB && setup->marker.policy.mode == SG_MODE_ENFORCE;

	if (is_confined && setup->marker.note[0] && !setup->marker.slot.gpus.count)
		sg_complain("%s", setup->marker.note);
	if (is_confined)
		sg_gpus_append_all(gpus, &setup->marker.slot.gpus);
	sg_job_setup_free(setup);
	return is_confined;
}

void sg_node_load(struct sg_node *node)
{
	bool is_job = find_job_gpus(&node->job);

	sg_gpus_discover(&node->all);
	sg_runtime_query_run(&node->query, SG_ALL_APIS, &node->all);
	sg_runtime_devices_complete(&node->query, &node->all);
	SG_EACH_GPU(gpu, &node->job) {
		const struct sg_gpu *known = sg_gpus_find(&node->all, gpu->id);

		if (known && gpu->vendor != SG_OPENCL)
			*gpu = *known;
		gpu->number = (int)(gpu - node->job.at);
	}
	node->scope = (struct sg_scope){
		.gpus = is_job ? &node->job : &node->all,
		.is_job = is_job,
		.is_complete = node->query.has_answered[SG_API_NVML],
	};
}

void sg_node_free(struct sg_node *node)
{
	sg_runtime_query_free(&node->query);
	sg_gpus_free(&node->all);
	sg_gpus_free(&node->job);
}

bool sg_node_check_opencl(const struct sg_runtime_query *query, struct sg_gpu *gpu,
                          struct sg_error *error)
{
	if (gpu->vendor != SG_OPENCL || !query->has_answered[SG_API_OPENCL])
		return true;

	const struct sg_runtime_device *found = sg_runtime_devices_find(query, SG_API_OPENCL, gpu);
	char names[SG_MESSAGE_SIZE / 2] = "", id[SG_ID_SIZE];

	if (found) {
		SG_COPY(gpu->model, found->device.model);
		gpu->memory_bytes = found->device.memory_bytes;
		return true;
	}
	for (size_t i = 0; i < query->count; i++) {
		size_t used = strlen(names);

		sg_runtime_device_opencl_id(&query->at[i], id);
		if (query->at[i].api == SG_API_OPENCL)
			sg_format(names + used, sizeof names - used, "%s%s", used ? ", " : "", id);
	}
	return SG_FAIL(error, "no device %s on this node; OpenCL shows %s", gpu->id,
	               names[0] ? names : "no device at all");
}
