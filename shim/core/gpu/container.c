#include "core/gpu/container.h"

#include <stdatomic.h>

#include "core/base/system.h"
#include "core/base/text.h"

static bool is_dev_the_kernels(void)
{
	SG_KEEP_ERRNO;
	SG_AUTO_FREE char *mounts = sg_read_file("/proc/self/mounts", NULL);
	char *rest = mounts;
	bool is_kernels = false;

	for (char *line; (line = sg_strsep(&rest, "\n"));) {
		const char *type = sg_skip_prefix(line + strcspn(line, " "), " /dev ");

		if (type)
			is_kernels = sg_skip_prefix(type, "devtmpfs ") != NULL;
	}
	return is_kernels;
}

bool sg_container_has_own_dev(void)
{
	static atomic_int answer = SG_UNKNOWN;

	if (answer == SG_UNKNOWN)
		answer = !is_dev_the_kernels();
	return answer;
}

bool sg_container_lacks(const struct sg_gpu *gpu)
{
	return !sg_gpu_can_open(gpu) && errno == ENOENT && sg_container_has_own_dev();
}
