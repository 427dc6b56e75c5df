#include "core/setup/affinity.h"

#include "core/base/system.h"
#include "core/base/text.h"

bool sg_affinity_add_node(sg_cpus cpus, int numa_node)
{
	char name[32], text[4096];
	uint64_t first, last;

	SG_FORMAT(name, "node%d/cpulist", numa_node);
	if (!sg_read_text("/sys/devices/system/node", name, text, sizeof text))
		return false;
	for (const char *rest = text; (rest = sg_scan_number(rest, &first)); rest += *rest == ',') {
		last = first;
		if (*rest == '-' && !(rest = sg_scan_number(rest + 1, &last)))
			return false;
		for (uint64_t cpu = first; cpu <= last && cpu < SG_MOST_CPUS; cpu++)
			CPU_SET_S(cpu, sizeof(sg_cpus), cpus);
	}
	return true;
}

void sg_affinity_keep_near(const struct sg_gpus *gpus)
{
	sg_cpus local = {0}, allowed = {0};

	SG_EACH_GPU(gpu, gpus)
		if (!sg_affinity_add_node(local, gpu->numa_node))
			return;
	if (!gpus->count || sched_getaffinity(0, sizeof allowed, allowed) != 0)
		return;
	CPU_AND_S(sizeof allowed, allowed, allowed, local);
	sched_setaffinity(0, sizeof allowed, allowed); /* the kernel refuses an empty set */
}
