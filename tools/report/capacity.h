/*
 * How many cards a pool had, as far as its records tell. A node counts in every month from that of
 * its first record to that of its last, with all the cards that its records name or number.
 */
#pragma once

#include "records/key_set.h"
#include "records/row.h"

/* Starts as zeros. */
struct sg_capacity {
	struct sg_pool_node *nodes;
	struct sg_key_set cards;
	double first, last; /* the times that the records span */

	/* Set by sg_capacity_count. */
	size_t node_count, card_count;
	int first_month, month_count;
	double *cards_in_month;
};

void sg_capacity_note(struct sg_capacity *capacity, const struct sg_row *row);

/* Call it after the last record. */
void sg_capacity_count(struct sg_capacity *capacity);
double sg_capacity_cards_at(const struct sg_capacity *capacity, double time);

void sg_capacity_free(struct sg_capacity *capacity);
