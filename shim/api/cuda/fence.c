/*
 * On a card whose memory is lent, each request to the kernel driver takes the card's lock, and
 * leaves alone the room that another process has claimed. It is fenced here, under the API, because
 * launches and module loads take memory too.
 */
#include <string.h>

#include "api/cuda/kernel_calls.h"
#include "api/cuda/parking.h"
#include "api/nvml/gauge.h"
#include "job/memory/card_lock.h"
#include "job/memory/room.h"

sg_ioctl_fn *sg_cuda_plain_ioctl;

/* Returns whether the card was full, or had no room that the request may take. */
static bool try_fenced(struct sg_nv_allocation *allocation, struct sg_room_request request,
                       bool is_last_try, int fd, int *result)
{
	struct sg_claim unused;
	bool is_full = true;

	request.vain_tries = 0;
	sg_card_lock(request.card);
	if (is_last_try || sg_room_judge(&request, &unused) == SG_ROOM_IS_FREE)
		is_full = sg_nv_allocation_try(allocation, sg_cuda_plain_ioctl, fd, result);
	else
		*result = 0;
	sg_card_unlock();
	return is_full;
}

/* The wrapper of the program's call does the waiting, where the process can still be parked. */
static int allocate_for_program(struct sg_nv_allocation *allocation, struct sg_card *card, int fd)
{
	struct sg_room_request request = {card, *allocation->bytes,
	                                  .since_ns = sg_quota_room_request.since_ns};
	int result;

	if (!try_fenced(allocation, request, false, fd, &result))
		return result;
	sg_quota_room_request.bytes = request.bytes;
	return sg_nv_allocation_refuse(allocation);
}

/* Nothing can try a launch or a module load again, so this waits here, and in the end takes any
 * room. */
static int allocate_for_driver(struct sg_nv_allocation *allocation, struct sg_card *card, int fd)
{
	struct sg_room_request request = {card, *allocation->bytes, .is_in_driver = true};
	bool is_last_try = false;
	int result;

	while (try_fenced(allocation, request, is_last_try, fd, &result) && !is_last_try)
		is_last_try = !sg_room_waits(&request);
	sg_room_end(&request);
	return result;
}

static int fenced_ioctl(int fd, unsigned long request, void *argument)
{
	struct sg_nv_allocation allocation;
	struct sg_card *card = sg_nv_allocation_read(&allocation, request, argument)
	                               ? sg_cuda_allocation_card(&allocation)
	                               : NULL;

	if (!card || !card->room.has_holders)
		return sg_cuda_plain_ioctl(fd, request, argument);
	sg_recorder_check(sg_monotonic_ns());
	return sg_quota_open_calls ? allocate_for_program(&allocation, card, fd)
	                           : allocate_for_driver(&allocation, card, fd);
}

static void fence(void)
{
	if (sg_cuda_plain_ioctl && sg_real_ioctl != fenced_ioctl)
		__atomic_store_n(&sg_real_ioctl, fenced_ioctl, __ATOMIC_RELAXED);
}

void sg_cuda_fence_prepare(void)
{
	static const struct sg_room_driver driver = {sg_nvml_free_bytes, fence};

	if (!sg_cuda_plain_ioctl && sg_overhead_prepare())
		sg_cuda_plain_ioctl = sg_real_ioctl;
	sg_room_driver = &driver;
}

/* It is not known which card such a request is for. */
static int other_librarys_ioctl(int fd, unsigned long request, void *argument)
{
	struct sg_nv_allocation allocation;

	if (sg_real_ioctl != fenced_ioctl || sg_cuda_moving_ioctl || sg_card_is_locked() ||
	    !sg_nv_allocation_read(&allocation, request, argument))
		return sg_cuda_plain_ioctl(fd, request, argument);
	sg_card_lock(NULL);

	int result = sg_cuda_plain_ioctl(fd, request, argument);

	sg_card_unlock();
	return result;
}

void *sg_cuda_fence_import(const char *name)
{
	if (strcmp(name, "ioctl") != 0)
		return NULL;
	sg_cuda_fence_prepare();
	return sg_cuda_plain_ioctl ? other_librarys_ioctl : NULL;
}
