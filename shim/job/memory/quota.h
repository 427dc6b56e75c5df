/* The job's memory cap on each GPU, over all of its processes and APIs, and its peak use. */
#pragma once

#include "core/base/system.h"
#include "hook/thread.h"
#include "job/memory/process_memory.h"
#include "job/memory/room.h"

/* One for each API. */
struct sg_allocator {
	int out_of_memory; /* its code */
	/* Gives back what the API holds only as a cache. Called before a refusal; may be NULL. */
	void (*reclaim)(struct sg_card *card);
};

/* One request. Set the first three fields. With no card, every step does nothing. */
struct sg_charge {
	const struct sg_allocator *allocator;
	struct sg_card *card;
	uint64_t bytes;
	bool is_reserved, may_peak;
	bool is_over_cap; /* the vendor failed because a further charge was refused */
	uint64_t patience_end_ns;
};

/* The rare cases of sg_quota_reserve and sg_quota_commit, whose usual cases are inline. */
bool sg_quota_reserve_or_refuse(struct sg_charge *charge);
void sg_quota_count(const struct sg_charge *charge);

static inline bool sg_quota_try(struct sg_charge *charge, struct sg_process_memory *memory,
                                uint64_t pages)
{
	unsigned result = sg_process_memory_add(memory, pages);

	if (result & SG_OVER_CAP) {
		sg_process_memory_subtract(memory, pages);
		return false;
	}
	charge->is_reserved = true;
	charge->may_peak = result;
	return true;
}

/*
 * False if it would pass the cap, which is then counted and explained. Without a cap nothing is
 * counted ahead, so a request that the vendor refuses is in no peak.
 */
static inline __attribute__((always_inline)) bool sg_quota_reserve(struct sg_charge *charge)
{
	if (!charge->card)
		return true;

	struct sg_process_memory *memory = sg_process_memory(charge->card);
	uint64_t last_page = (charge->bytes - 1) / SG_PAGE_BYTES, cap_pages = memory->cap_pages;

	return cap_pages == SG_NO_CAP ||
	       (last_page < cap_pages && sg_quota_try(charge, memory, last_page + 1)) ||
	       !charge->bytes || sg_quota_reserve_or_refuse(charge);
}

/* Gives back what was committed. */
static inline void sg_quota_refund(struct sg_card *card, uint64_t bytes)
{
	sg_process_memory_subtract(sg_process_memory(card), sg_pages(bytes));
}

/*
 * After the vendor found the card full. Returns whether to try again, having waited. Call the
 * second after the last try.
 */
bool sg_quota_waits(struct sg_charge *charge);
void sg_quota_stop_waiting(void);

/* What this thread waits for there. Its `bytes` may be set to what the kernel driver was asked for.
 */
extern SG_THREAD_LOCAL struct sg_room_request sg_quota_room_request
	__attribute__((visibility("hidden")));

/* A reservation ends in one of these. */
static inline void sg_quota_commit(const struct sg_charge *charge)
{
	if (charge->is_reserved ? charge->may_peak : charge->card != NULL)
		sg_quota_count(charge);
}

static inline void sg_quota_cancel(const struct sg_charge *charge)
{
	if (charge->is_reserved && charge->card)
		sg_quota_refund(charge->card, charge->bytes);
}

/* Makes the call under a reservation, and gives its code. If that is 0, the caller must commit. */
#define SG_UNDER_RESERVATION(charge, call)                                    \
	({                                                                    \
		int code_ = (charge)->allocator->out_of_memory;               \
                                                                              \
		if (sg_quota_reserve(charge) && (code_ = (call))) {           \
			while (code_ == (charge)->allocator->out_of_memory && \
			       sg_quota_waits(charge))                        \
				code_ = (call);                               \
			sg_quota_stop_waiting();                              \
			if (code_)                                            \
				sg_quota_cancel(charge);                      \
		}                                                             \
		code_;                                                        \
	})

/* How many calls this thread is in whose device memory the wrapper charges. */
extern SG_THREAD_LOCAL unsigned sg_quota_open_calls __attribute__((visibility("hidden")));

/* The same for an allocation: what the call takes from the kernel driver is no overhead. */
#define SG_RESERVED(charge, call)                           \
	SG_UNDER_RESERVATION(charge, ({                     \
				     sg_quota_open_calls++; \
				     int answer_ = (call);  \
				     sg_quota_open_calls--; \
				     answer_;               \
			     }))

/* Makes `*charged_bytes` what a vendor says that it now holds, even past the cap. */
void sg_quota_settle(struct sg_card *card, uint64_t *charged_bytes, uint64_t true_bytes);

/* The same, and ends a reservation that was made for that growth. */
void sg_quota_adopt(const struct sg_charge *charge, uint64_t *charged_bytes, uint64_t true_bytes);

/* Whether that much more would fit now, or nothing is enforced. */
bool sg_quota_fits(struct sg_card *card, uint64_t bytes);

/* What the policy has a context cost, or else the API's own estimate. */
uint64_t sg_quota_context_bytes(uint64_t estimate);

/* For APIs with no call that makes a context. Only the first counts, and it sets `has_context`. */
bool sg_quota_open_context(struct sg_charge charge);
void sg_quota_commit_context(const struct sg_charge *charge);

/* Tells how much can be allocated on the empty card. Call it before anything else for that card. */
void sg_quota_learn_size(struct sg_card *card, uint64_t bytes);

/*
 * Turns the vendor's figures for a card into the job's. Either pointer may be NULL. Returns
 * whether there is a cap to show.
 */
bool sg_quota_report(struct sg_card *card, uint64_t *total_bytes, uint64_t *free_bytes);

/* What the job holds now. */
uint64_t sg_quota_used_bytes(struct sg_card *card);
