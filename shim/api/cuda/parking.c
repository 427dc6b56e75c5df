/* Parks the process with the driver's checkpoint calls, which it makes on itself. */
#include "api/cuda/parking.h"

#include <unistd.h>

#include "api/cuda/captures.h"
#include "api/cuda/kernel_calls.h"
#include "hook/loader.h"
#include "hook/scan.h"
#include "job/memory/parking.h"
#include "job/memory/room.h"
#include "job/message.h"

#define LOCK_TIMEOUT_MS 2000
#define FULL_CARD_POLL_NS (50 * SG_MS)

atomic_bool sg_cuda_is_parked;
sg_ioctl_fn *_Atomic sg_cuda_moving_ioctl;
static atomic_uint forbidden;

void sg_cuda_parking_forbid(enum sg_parking obstacle)
{
	forbidden = obstacle;
}

/* These use the card by ways of their own, which a checkpoint leaves out. */
static bool has_graphics(void)
{
	static const char libraries[][20] = {"libnvidia-glcore", "libnvidia-eglcore", "libnvcuvid",
	                                     "libnvidia-encode", "libnvoptix"};
	static uint64_t seen;
	uint64_t generation = sg_libraries_generation();

	for (size_t i = 0; generation != seen && i < SG_COUNT(libraries); i++)
		if (sg_loader_has(libraries[i]))
			return true;
	seen = generation;
	return false;
}

static enum sg_parking obstacle(void)
{
	if (!real_cuCheckpointProcessLock || !real_cuCheckpointProcessCheckpoint ||
	    !real_cuCheckpointProcessRestore || !real_cuCheckpointProcessUnlock)
		return SG_PARK_OLD_DRIVER;
	if (!forbidden && has_graphics())
		forbidden = SG_PARK_GRAPHICS;
	return forbidden ?: sg_cuda_captures ? SG_PARK_CAPTURING : SG_PARKABLE;
}

static void set_parked(bool is_parked)
{
	SG_LOCKED(&sg_cuda_lock);

	sg_cuda_is_parked = is_parked;
}

/* Each of these calls takes options, in which 0 is the default. */
static CUresult checkpoint_call(CUresult (*function)(int, struct sg_cuda_checkpoint_options *),
                                unsigned timeout_ms)
{
	return function(getpid(), &(struct sg_cuda_checkpoint_options){.timeout_ms = timeout_ms});
}

static enum sg_parking park(void)
{
	sg_cuda_gate_watch_exit();
	set_parked(true);

	CUresult result = checkpoint_call(real_cuCheckpointProcessLock, LOCK_TIMEOUT_MS);

	if (result == CUDA_SUCCESS) {
		/* What it frees stays charged. */
		sg_cuda_moving_ioctl = sg_cuda_plain_ioctl;
		result = checkpoint_call(real_cuCheckpointProcessCheckpoint, 0);
		sg_cuda_moving_ioctl = NULL;
		if (result == CUDA_SUCCESS)
			return SG_PARKED;
		checkpoint_call(real_cuCheckpointProcessUnlock, 0);
	}
	set_parked(false);
	return result == CUDA_ERROR_NOT_READY ? SG_PARK_BUSY : SG_PARK_REFUSED;
}

static bool waits_for_outsider(const struct sg_nv_allocation *allocation)
{
	const struct sg_card *card = sg_cuda_allocation_card(allocation);
	uint64_t free_bytes;

	if (!card || !sg_room_free_bytes(card, &free_bytes) ||
	    free_bytes > *allocation->bytes + SG_ROOM_HEADROOM_BYTES)
		return false;
	if (sg_message_is_new("restore"))
		sg_recorder_say(
			"a process outside slotgpu took the room for this one's parked GPU memory, "
			"which waits until there is room again");
	sg_thread_sleep(FULL_CARD_POLL_NS);
	return true;
}

/* A restore that once finds the card full can never be made again, so libcuda is not told. */
static int restoring_ioctl(int fd, unsigned long request, void *argument)
{
	struct sg_nv_allocation allocation;
	int result;

	if (!sg_nv_allocation_read(&allocation, request, argument))
		return sg_cuda_plain_ioctl(fd, request, argument);
	sg_cuda_overhead_follow_client(allocation.client);

	/* The room may come between the failure and the look, so there is always one more try. */
	for (bool may_wait = true;
	     sg_nv_allocation_try(&allocation, sg_cuda_plain_ioctl, fd, &result) && may_wait;)
		may_wait = waits_for_outsider(&allocation);
	return result;
}

static bool restore(void)
{
	sg_cuda_moving_ioctl = restoring_ioctl;

	CUresult result = checkpoint_call(real_cuCheckpointProcessRestore, 0)
	                          ?: checkpoint_call(real_cuCheckpointProcessUnlock, 0);

	sg_cuda_moving_ioctl = NULL;
	set_parked(result != CUDA_SUCCESS);
	return result == CUDA_SUCCESS;
}

void sg_cuda_parking_bind(struct sg_binder *binder)
{
	static const struct sg_parking_driver driver = {obstacle, sg_cuda_has_work, park, restore};

	if (!sg_parking_is_allowed())
		return;
	sg_cuda_gate_exports(binder);
	sg_parking_driver = &driver;
}
