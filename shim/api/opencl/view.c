#include "api/opencl/view.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "api/cards.h"
#include "core/base/array.h"
#include "core/base/text.h"
#include "core/gpu/opencl_device.h"
#include "hook/loader.h"
#include "hook/thread.h"
#include "job/job.h"
#include "job/memory/quota.h"
#include "job/view/guard.h"
#include "job/view/variables.h"
#include "job/view/view.h"

#define MOST_PLATFORMS 64
#define MOST_DEVICES (2 * SG_MAX_GPUS) /* of one platform */
#define DEEPEST_PARTITION 16

static struct sg_mutex lock = SG_MUTEX(NULL);
static atomic_bool is_built;
static SG_THREAD_LOCAL bool is_building; /* a driver may call the loader while it starts */

static struct sg_cl_device *devices;
static size_t device_count;

static bool slot_names_platform(const struct sg_opencl_device *device)
{
	int unused;

	SG_EACH_GPU(gpu, &sg_job()->slot.gpus)
		if (sg_opencl_names_platform(gpu->id, device, &unused))
			return true;
	return false;
}

static int rank_of(const struct sg_opencl_device *device, const struct sg_gpu *gpu,
                   const struct sg_pick *pick)
{
	if (!sg_job_enforces())
		return SG_CL_NOT_OURS;
	if (!gpu)
		return device->is_gpu || slot_names_platform(device) ? SG_CL_HIDDEN
		                                                     : SG_CL_NOT_OURS;

	int index = sg_pick_find(pick, (int)(gpu - sg_job()->slot.gpus.at));

	return index == SG_UNKNOWN ? SG_CL_HIDDEN : index;
}

static struct sg_card *card_of(const struct sg_opencl_device *device, const struct sg_gpu *gpu)
{
	char id[SG_ID_SIZE];

	if (gpu)
		return sg_card_of(gpu);
	if (sg_job_enforces() || (!device->is_gpu && !slot_names_platform(device)))
		return NULL;
	SG_FORMAT(id, "opencl:%.60s:%d", device->platform, device->index);

	struct sg_gpu foreign_gpu = sg_gpu_make(SG_OPENCL, device->pci[0] ? device->pci : id);

	SG_COPY(foreign_gpu.model, device->model);
	return sg_card_of(&foreign_gpu);
}

static void add_platform(cl_platform_id platform, const struct sg_pick *pick)
{
	const struct sg_opencl_queries queries = {real_clGetPlatformInfo, real_clGetDeviceInfo};
	struct sg_rocr_agents agents = {0};
	cl_device_id ids[MOST_DEVICES];
	cl_uint count = 0;

	if (real_clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, MOST_DEVICES, ids, &count))
		return;
	sg_rocr_agents_read(&agents, sg_loader_find, SG_READ_OPENCL, environ);
	for (cl_uint i = 0; i < count && i < MOST_DEVICES; i++) {
		struct sg_cl_device *larger = sg_array_grow(devices, device_count, sizeof *larger);
		struct sg_opencl_device device;

		if (!larger) {
			sg_recorder_degrade(
				"out of memory, so OpenCL may show GPUs outside the slot");
			break;
		}
		devices = larger;
		sg_opencl_describe(&queries, &agents, platform, ids[i], (int)i, &device);

		const struct sg_gpu *gpu = sg_opencl_identify(&sg_job()->slot.gpus, &device);

		struct sg_card *card = card_of(&device, gpu);

		if (card)
			sg_quota_learn_size(card, device.memory_bytes);
		devices[device_count++] = (struct sg_cl_device){
			ids[i], platform, rank_of(&device, gpu, pick), card,
			strcmp(device.platform_suffix, "AMD") == 0 && sg_loader_has("libamdocl64")};
	}
	sg_gpus_free(&agents.gpus);
}

static void build(void)
{
	cl_platform_id platforms[MOST_PLATFORMS];
	struct sg_visible visible = {0};
	cl_uint count = 0;

	sg_recorder_open();
	sg_library_pin(&sg_libopencl); /* the handles below must stay valid */

	SG_LOCKED(&lock);

	if (is_built)
		return;
	is_building = true;
	device_count = 0;
	if (sg_job_enforces())
		sg_view_resolve(&sg_job()->slot.gpus, SG_READ_OPENCL, &visible);
	real_clGetPlatformIDs(MOST_PLATFORMS, platforms, &count);
	for (cl_uint i = 0; i < count && i < MOST_PLATFORMS; i++)
		add_platform(platforms[i], &visible.program);
	is_building = false;
	is_built = true;
}

static size_t count_devices(void)
{
	if (!is_built && !is_building)
		build();
	return is_built ? device_count : 0;
}

static cl_device_id parent_of(cl_device_id id)
{
	cl_device_id parent = NULL;

	real_clGetDeviceInfo(id, CL_DEVICE_PARENT_DEVICE, sizeof(cl_device_id), &parent, NULL);
	if (!parent)
		real_clGetDeviceInfo(id, CL_DEVICE_PARENT_DEVICE_EXT, sizeof(cl_device_id), &parent,
		                     NULL);
	return parent;
}

const struct sg_cl_device *sg_cl_device(cl_device_id id)
{
	size_t count = count_devices();

	for (int depth = 0; id && count && depth < DEEPEST_PARTITION; depth++, id = parent_of(id))
		for (size_t i = 0; i < count; i++)
			if (devices[i].id == id)
				return &devices[i];
	return NULL;
}

int sg_cl_rank(void *id)
{
	const struct sg_cl_device *device = sg_cl_device(id);

	return device ? device->rank : SG_CL_NOT_OURS;
}

/* The slot's first device in the platform, or in any if that is NULL. */
static const struct sg_cl_device *first_device(cl_platform_id platform)
{
	const struct sg_cl_device *first = NULL;

	for (size_t i = 0, count = count_devices(); i < count; i++)
		if ((!platform || devices[i].platform == platform) &&
		    devices[i].rank != SG_CL_HIDDEN &&
		    devices[i].rank < (first ? first->rank : SG_CL_NOT_OURS))
			first = &devices[i];
	return first;
}

int sg_cl_platform_rank(void *platform)
{
	const struct sg_cl_device *first = first_device(platform);

	return first ? first->rank : SG_CL_NOT_OURS;
}

cl_platform_id sg_cl_first_platform(void)
{
	const struct sg_cl_device *first = first_device(NULL);

	return first ? first->platform : NULL;
}

bool sg_cl_guard_device(const char *name, cl_device_id id)
{
	if (sg_cl_rank(id) != SG_CL_HIDDEN)
		return true;
	sg_guard_out_of_range_handle(name);
	return false;
}
