/* Finds the requests for a card's memory among the calls to NVIDIA's kernel driver. */
#pragma once

#include "abi/nvidia_kernel.h"
#include "job/memory/overhead.h"

/* Points into the ioctl's argument, where the kernel driver writes its answers. */
struct sg_nv_allocation {
	unsigned long request;
	void *argument;
	uint32_t client, parent;
	const uint32_t *handle;
	const uint64_t *bytes;
	uint32_t *status, *old_status;
};

/* False for any other call. */
bool sg_nv_allocation_read(struct sg_nv_allocation *allocation, unsigned long request,
                           void *argument);

/* Answers as a full card would, so that libcuda fails the program's call in its usual way. */
int sg_nv_allocation_refuse(const struct sg_nv_allocation *allocation);

/*
 * Makes the call, which may be one that has failed before, and sets `*result`. Returns whether the
 * card was full.
 */
bool sg_nv_allocation_try(struct sg_nv_allocation *allocation, sg_ioctl_fn *ioctl, int fd,
                          int *result);

/* ---- overhead.c ---- */

/* NULL if it is not known. */
struct sg_card *sg_cuda_allocation_card(const struct sg_nv_allocation *allocation);

/* After a restore, libcuda's objects have their old handles under a new client. */
void sg_cuda_overhead_follow_client(uint32_t client);
