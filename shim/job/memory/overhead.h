/*
 * Charges the device memory that a runtime takes for itself: code, stacks, heaps and scratch. No
 * call of the program names it, so it is counted where the runtime asks the kernel driver for it.
 * Those requests are what the driver's own figure for a process adds up, and they can be refused.
 *
 * A context's charge is an allowance for such memory, so only what goes beyond that is added.
 */
#pragma once

#include "job/memory/quota.h"

typedef int sg_ioctl_fn(int fd, unsigned long request, void *argument);

/* What the runtime would have called. Set by sg_overhead_prepare. */
extern sg_ioctl_fn *sg_real_ioctl __attribute__((visibility("hidden")));

/* Call before replacing a runtime's ioctl. False if that cannot be done. */
bool sg_overhead_prepare(void);

/* Raises the card's allowance, or lowers it. */
void sg_overhead_allow(struct sg_card *card, int64_t bytes);

/* One request. Set the first three fields. */
struct sg_overhead_request {
	struct sg_card *card;
	uint64_t bytes;
	bool may_refuse;
	struct sg_charge charge;
};

/* These keep errno and are no cancellation points. False if it would pass the cap. */
bool sg_overhead_reserve(struct sg_overhead_request *request);

/* One of these follows. `key` names the memory, and `parent` an object whose end frees it. */
void sg_overhead_commit(const struct sg_overhead_request *request, uint64_t key, uint64_t parent);
void sg_overhead_cancel(const struct sg_overhead_request *request);

/* Gives another high half to the keys that have that one. */
void sg_overhead_rename(uint32_t from, uint32_t to);

/* Each of the program's own frees passes here too, so a filter answers without a lock. */
#define SG_OVERHEAD_FILTER_SIZE 4096
extern atomic_uint sg_overhead_filter[SG_OVERHEAD_FILTER_SIZE]
	__attribute__((visibility("hidden")));

/* Both drivers count their handles up in the low half of the key. */
static inline atomic_uint *sg_overhead_count_of(uint64_t key)
{
	return &sg_overhead_filter[key % SG_OVERHEAD_FILTER_SIZE];
}

static inline bool sg_overhead_may_have(uint64_t key)
{
	return *sg_overhead_count_of(key);
}

/* Makes an ioctl that frees the object, known or not, and gives its result. */
int sg_overhead_free(uint64_t key, int fd, unsigned long request, void *argument);
