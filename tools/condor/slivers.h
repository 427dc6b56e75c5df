/*
 * Whole cards and slivers from one partitionable slot.
 *
 * A shared card is listed once for each job that it may hold, and every job takes one entry of each
 * of its cards. So `request_gpus`, AssignedGPUs and HTCondor's device cgroup keep their meaning.
 * Rules in the slot's ad sum what its dynamic slots hold of each card, and choose a job's cards.
 *
 * The startd binds the first free entries that satisfy the job's RequireGPUs, which sees neither
 * the slot nor the rules. But it first rounds up the job's RequestDisk by an expression that does.
 * So the choice travels as a bit for each card in the kilobytes that the rounding adds, and the
 * access point adds a clause to RequireGPUs that reads them. A job without that clause is not
 * "steered": it is taken only if the first free entries are cards that nobody is on.
 */
#pragma once

#include "core/base/text.h"
#include "core/gpu/gpu.h"

#define SG_MOST_SLIVER_CARDS 16 /* of the node; their bits add up to 128 MiB to a disk request */
#define SG_CARD_BIT "SlotgpuBit"

/* Starts as {0}. */
struct sg_slivers {
	struct sg_sliver_card {
		char id[SG_ID_SIZE];
		int mib, bit;
		bool is_shared;
	} cards[SG_MOST_SLIVER_CARDS];
	int count, jobs_on_a_card;
};

/* Adds the inventory's next card, and returns its bit. */
int sg_slivers_add(struct sg_slivers *slivers, const char *id, int mib, bool is_shared);

/* Prints the rules as a part of the inventory, so that they last as long as the offer does. */
void sg_slivers_print_rules(const struct sg_slivers *slivers);

/* The lines that the rules need in the node's drop-in. */
void sg_slivers_write_node(int card_count, struct sg_buffer *out);

/* The clause for a job's RequireGPUs. It is true on any other node, and in matchmaking. */
extern const char sg_slivers_clause[];
