/*
 * Gets room on a full card from the neighbours that would yield theirs: backfill, and processes
 * that may be parked. core/state/yield.h has the rule, and lender.h the neighbours' side.
 */
#pragma once

#include "core/state/yield.h"
#include "job/card.h"

/* How often a neighbour publishes what it holds, and looks for claims. */
#define SG_LENDER_TICK_NS (50 * SG_MS)

/* A process that allocates has seen any holder that is older than this. */
#define SG_ROOM_NOTICE_NS (200 * SG_MS)

/* libcuda takes a little of the card to park a process, so allocations leave this much free. */
#define SG_ROOM_HEADROOM_BYTES (64 * SG_MIB)

/* What only NVIDIA's libraries can do. */
struct sg_room_driver {
	bool (*free_bytes)(const struct sg_card *card, uint64_t *bytes); /* needs no context */
	void (*fence)(void); /* from now on, each allocation takes card_lock.h's lock */
};

extern const struct sg_room_driver *_Atomic sg_room_driver __attribute__((visibility("hidden")));

/* False if it is not known. */
bool sg_room_free_bytes(const struct sg_card *card, uint64_t *bytes);

/* Call before allocating. Looks for holders now and then, and sets `room.has_holders` for good. */
void sg_room_look(struct sg_card *card);
void sg_room_note_holders(struct sg_card *card);

/* This process, with nothing offered or claimed. `key` is for one of its files. */
struct sg_holder sg_room_holder(uint64_t key);

/* One request for memory. Set the first three fields. */
struct sg_room_request {
	struct sg_card *card;
	uint64_t bytes;

	/* The driver's locks are held. The process cannot yield then, so it waits for no claim. */
	bool is_in_driver;

	uint64_t since_ns, deadline_ns, claimed_ns;
	unsigned vain_tries;
	bool is_published;
};

enum sg_room_verdict {
	SG_ROOM_IS_FREE,
	SG_ROOM_IS_OFFERED, /* the neighbours will yield to `claim` */
	SG_ROOM_MAY_COME,   /* after a prior claim, or once a neighbour has idled long enough */
	SG_ROOM_IS_TAKEN,
};

/* Needs the card's lock. Fills in the claim that the request may publish. */
enum sg_room_verdict sg_room_judge(struct sg_room_request *request, struct sg_claim *claim);

/* After the card was found full. Returns whether to try again, having waited. */
bool sg_room_waits(struct sg_room_request *request);

/* Withdraws the request's claim, whatever came of it. */
void sg_room_end(struct sg_room_request *request);

/* Turns the card's free memory into what an allocation could have. */
void sg_room_report(struct sg_card *card, uint64_t *free_bytes);

/* How long an allocation waits on a full card. */
uint64_t sg_room_patience_ns(void);
