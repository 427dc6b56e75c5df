/* Job scripts write `nvidia-smi -i $SLURM_JOB_GPUS`, but here NVML numbers the slot from 0. */
#include <string.h>
#include <unistd.h>

#include "core/base/system.h"
#include "core/setup/own_variables.h"
#include "job/job.h"
#include "programs/programs.h"

/* The slot's numbers for a list that was copied from the scheduler, or NULL. To be freed. */
static char *renumber(const char *option, const char *list)
{
	const struct sg_marker *job = sg_job();
	const struct sg_gpus *slot = sg_slot_gpus_of(&job->slot, SG_NVIDIA);
	struct sg_variables own = {0};
	struct sg_buffer text = {0};
	struct sg_visible visible;

	if (!slot->count || sg_gpu_is_mig(&slot->at[0]) ||
	    !sg_own_is_copied(job, SG_CUDA_VISIBLE, list))
		return NULL;
	own.value[SG_CUDA_VISIBLE] = sg_own_meaning(job, SG_CUDA_VISIBLE, list);
	sg_visibility_resolve(slot, &own, SG_READ_DRIVER, false, &visible);
	sg_buffer_add(&text, "%s", option);
	sg_own_add_numbers(&text, slot, &visible, SG_CUDA_VISIBLE);
	return sg_buffer_take(&text);
}

void sg_nvidia_smi_prepare(void)
{
	int count;
	SG_AUTO_FREE char **arguments = sg_job_enforces() ? sg_program_arguments(&count) : NULL;

	for (int i = 1; arguments && i < count; i++) {
		const char *joined = sg_skip_prefix(arguments[i], "--id=");
		bool follows = strcmp(arguments[i - 1], "-i") == 0 ||
		               strcmp(arguments[i - 1], "--id") == 0;
		SG_AUTO_FREE char *numbers = joined    ? renumber("--id=", joined)
		                             : follows ? renumber("", arguments[i])
		                                       : NULL;

		if (numbers && strcmp(numbers, arguments[i]) != 0) {
			arguments[i] = numbers;
			sg_program_restart(arguments, environ);
			return;
		}
	}
}
