#include "node.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "core/base/system.h"
#include "core/base/text.h"
#include "core/gpu/container.h"
#include "core/gpu/numbering.h"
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

/* A scheduler that runs in a container counts only the cards that were passed in. */
static void index_as_runtimes_do_here(struct sg_gpus *gpus)
{
	SG_AUTO_FREE int *indices = sg_or_die(sg_numbering_make(SG_INDEX_BY_RUNTIME, gpus, true));

	SG_EACH_GPU(gpu, gpus)
		gpu->runtime_index = indices[gpu - gpus->at];
}

void sg_node_load(struct sg_node *node)
{
	bool is_job = find_job_gpus(&node->job);

	sg_gpus_discover(&node->all);
	sg_runtime_query_run(&node->query, SG_ALL_APIS, &node->all);
	sg_runtime_devices_complete(&node->query, &node->all);
	if (!is_job)
		index_as_runtimes_do_here(&node->all);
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

static bool check_file(const struct sg_node *node, const struct sg_gpu *gpu, const char *path,
                       struct sg_error *error)
{
	/* A file that is missing after NVML has run will not be made later. */
	bool opens = node->query.statuses[SG_API_NVML].library[0] && path[0]
	                     ? access(path, R_OK | W_OK) == 0
	                     : sg_device_file_can_open(path, gpu->vendor);

	/* On the node itself, jobs have other cgroups than this process. */
	if (opens || errno == EACCES || (errno == EPERM && !sg_container_has_own_dev()))
		return true;
	if (sg_container_has_own_dev())
		return SG_FAIL(error, "the GPU %s was not passed into this container (%s: %s)",
		               gpu->id, path, strerror(errno));
	return SG_FAIL(error, "the GPU %s cannot be used (%s: %s); see `slotgpu doctor`", gpu->id,
	               path, strerror(errno));
}

bool sg_node_check_usable(const struct sg_node *node, const struct sg_gpu *gpu,
                          struct sg_error *error)
{
	char path[SG_DEVICE_FILE_SIZE];

	sg_gpu_device_file(gpu, path);
	return check_file(node, gpu, path, error) &&
	       check_file(node, gpu, sg_vendor(gpu->vendor)->shared_files[0], error);
}

void sg_node_keep_usable(const struct sg_node *node, struct sg_gpus *gpus)
{
	struct sg_error error;
	int kept = 0;

	SG_EACH_GPU(gpu, gpus) {
		if (sg_node_check_usable(node, gpu, &error))
			gpus->at[kept++] = *gpu;
		else
			sg_complain("left out: %s", error.text);
	}
	gpus->count = kept;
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
