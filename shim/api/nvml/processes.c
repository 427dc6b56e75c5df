#include "api/nvml/processes.h"

#include <string.h>

#include "abi/nvidia_control.h"
#include "api/nvml/view.h"
#include "job/job.h"
#include "job/memory/overhead.h"
#include "job/view/processes.h"

/*
 * ---- Running and accounted processes ----
 *
 * These are filtered as they come from the kernel driver. That covers nvidia-smi, which asks
 * through a private table, and every version of the public calls, whose sizes NVML then works out
 * itself.
 */

static void filter_running(struct sg_nv_running *list)
{
	uint32_t kept = 0;

	for (uint32_t i = 0; i < list->count && i < SG_COUNT(list->pids); i++)
		if (sg_job_may_have_process(list->pids[i]))
			list->pids[kept++] = list->pids[i];
	list->count = kept;
}

/* The pid of a process that has ended may be another's by now. */
static bool may_be_own(int fd, struct sg_nv_control control, struct sg_nv_account account)
{
	control.command = NV0000_CTRL_CMD_GPUACCT_GET_PROC_ACCOUNTING_INFO;
	control.parameters = &account;
	control.size = sizeof account;
	if (sg_real_ioctl(fd, SG_NV_CONTROL, &control) == 0 && control.status == NV_OK &&
	    account.end_us)
		return sg_job_may_have_started(account.start_us * SG_US);
	return sg_job_may_have_had_process(account.pid);
}

static void filter_accounted(int fd, const struct sg_nv_control *control)
{
	struct sg_nv_accounted *list = control->parameters;
	uint32_t kept = 0;

	for (uint32_t i = 0; i < list->count && i < SG_COUNT(list->pids); i++)
		if (may_be_own(fd, *control,
		               (struct sg_nv_account){.gpu = list->gpu, .pid = list->pids[i]}))
			list->pids[kept++] = list->pids[i];
	list->count = kept;
}

static int on_ioctl(int fd, unsigned long request, void *argument)
{
	const struct sg_nv_control *control = argument;
	int result = sg_real_ioctl(fd, request, argument);

	if (result != 0 || (uint32_t)request != SG_NV_CONTROL || control->status != NV_OK)
		return result;
	if (control->command == NV2080_CTRL_CMD_GPU_GET_PIDS &&
	    control->size == sizeof(struct sg_nv_running))
		filter_running(control->parameters);
	if (control->command == NV0000_CTRL_CMD_GPUACCT_GET_ACCOUNTING_PIDS &&
	    control->size == sizeof(struct sg_nv_accounted))
		filter_accounted(fd, control);
	return result;
}

void *sg_nvml_processes_import(const char *name)
{
	return strcmp(name, "ioctl") == 0 && sg_job_enforces() && sg_overhead_prepare() ? on_ioctl
	                                                                                : NULL;
}

/* ---- Utilisation. The size that NVML asks for is only ever an upper bound, so it stands. ---- */

/* Gives what NVML does when it has no sample. */
#define FILTER_SAMPLES(samples, count)                                     \
	({                                                                 \
		unsigned kept = 0, all = *(count);                         \
                                                                           \
		for (unsigned i = 0; i < all; i++)                         \
			if (sg_job_may_have_had_process((samples)[i].pid)) \
				(samples)[kept++] = (samples)[i];          \
		*(count) = kept;                                           \
		all && !kept ? NVML_ERROR_NOT_FOUND : NVML_SUCCESS;        \
	})

nvmlReturn_t on_nvmlDeviceGetProcessUtilization(nvmlDevice_t device, struct sg_nvml_sample *samples,
                                                unsigned *count, unsigned long long since_us)
{
	nvmlReturn_t result =
		real_nvmlDeviceGetProcessUtilization(device, samples, count, since_us);

	return result == NVML_SUCCESS && samples && sg_job_enforces()
	               ? FILTER_SAMPLES(samples, count)
	               : result;
}

nvmlReturn_t on_nvmlDeviceGetProcessesUtilizationInfo(nvmlDevice_t device,
                                                      struct sg_nvml_sample_list *list)
{
	nvmlReturn_t result = real_nvmlDeviceGetProcessesUtilizationInfo(device, list);

	return result == NVML_SUCCESS && list->version == SG_NVML_SAMPLE_LIST_V1 && list->samples &&
	                       sg_job_enforces()
	               ? FILTER_SAMPLES(list->samples, &list->count)
	               : result;
}
