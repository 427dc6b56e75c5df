#include "core/gpu/cgroup.h"

#include <errno.h>

static const struct sg_gpu *first_denied(const struct sg_gpus *gpus)
{
	SG_EACH_GPU(gpu, gpus)
		if (!sg_gpu_is_mig(gpu) && !sg_gpu_can_open(gpu) && errno != ENOENT)
			return gpu;
	return NULL;
}

bool sg_cgroup_denies_any(const struct sg_gpus *gpus)
{
	return first_denied(gpus);
}

bool sg_cgroup_open_gpus(const struct sg_gpus *node, const struct sg_gpu *like,
                         struct sg_gpus *open)
{
	const struct sg_gpu *denied = first_denied(node);

	if (!denied)
		return false;
	SG_EACH_GPU(gpu, node)
		if (gpu->vendor == (like ?: denied)->vendor && sg_gpu_can_open(gpu) &&
		    !sg_gpus_add(open, gpu))
			return false;
	return true;
}
