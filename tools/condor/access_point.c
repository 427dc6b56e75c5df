#include "condor/access_point.h"

#include "condor/knobs.h"
#include "condor/slivers.h"
#include "core/scheduler/ad.h"
#include "util/cli.h"

/* Such a node fails every job that has a RequireGPUs, whatever that says. */
static bool has_gpus_without_properties(void)
{
	int status;
	SG_AUTO_FREE char *names = sg_knobs_run_tool(
		"condor_status",
		"-af Machine -constraint 'PartitionableSlot && size(AvailableGPUs) > 0 && countMatches(true, AvailableGPUs) == 0'",
		&status);

	if (status != 0 || !*names)
		return false;
	sg_complain(
		"%.*s lists its GPUs without properties, so jobs for whole cards are left as they are; on a node with --share they may then wait behind a sliver",
		(int)strcspn(names, "\n"), names);
	return true;
}

void sg_access_point_write(struct sg_buffer *out)
{
	sg_buffer_add(
		out,
		"\n# Lets each job's GPU use into the standard attributes and the user log.\n" SG_CHIRP_LINE
		"\n# By default, condor_q would get a starter's news only every 15 minutes.\n"
		"if ! defined SHADOW_QUEUE_UPDATE_INTERVAL\n"
		"    SHADOW_QUEUE_UPDATE_INTERVAL = 30\n"
		"endif\n"
		"\n# With --share or --by-memory, a job gets its gpus_minimum_memory, or else whole cards.\n"
		"JOB_TRANSFORM_NAMES = $(JOB_TRANSFORM_NAMES) SlotgpuMemory SlotgpuCards\n"
		"JOB_TRANSFORM_SlotgpuMemory @=end\n"
		"    REQUIREMENTS RequestGPUs > 0 || Request" SG_AD_MEMORY " > 0\n"
		"    DEFAULT RequestGPUs 1\n"
		"    DEFAULT Request" SG_AD_MEMORY
		" TARGET.SlotgpuSliverMb ?: MY.GPUsMinMemory ?: TARGET.GPUs_GlobalMemoryMb\n"
		"@end\n"
		"\n# A node with --share chooses the job's cards. On any other, the clause is true.\n"
		"JOB_TRANSFORM_SlotgpuCards @=end\n"
		"    REQUIREMENTS RequestGPUs > 0%s\n"
		"    SET RequireGPUs %s && ($(MY.RequireGPUs:true))\n"
		"@end\n",
		has_gpus_without_properties() ? " && Request" SG_AD_MEMORY " > 0" : "",
		sg_slivers_clause);
}
