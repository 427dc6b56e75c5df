#include "report/capacity.h"

#include <stdlib.h>

#include "core/base/hash.h"
#include "records/overlaps.h"
#include "records/period.h"
#include "util/cli.h"

struct sg_pool_node {
	uint64_t key;
	double first, last;
	size_t named_cards, numbered_cards;
	UT_hash_handle hh;
};

static struct sg_pool_node *node_of(struct sg_capacity *capacity, const char *host, double start)
{
	uint64_t key = sg_hash(host);
	struct sg_pool_node *node;

	HASH_FIND(hh, capacity->nodes, &key, sizeof key, node);
	if (!node) {
		node = sg_or_die(malloc(sizeof *node));
		*node = (struct sg_pool_node){.key = key, .first = start, .last = start};
		HASH_ADD(hh, capacity->nodes, key, sizeof key, node);
		sg_or_die(node->hh.tbl);
	}
	return node;
}

static void widen(double *first, double *last, double start, double end)
{
	*first = start < *first ? start : *first;
	*last = end > *last ? end : *last;
}

void sg_capacity_note(struct sg_capacity *capacity, const struct sg_row *row)
{
	double start = row->start_time + sg_or_zero(row->part_offset_seconds);

	/* A job that ends at midnight is none of the next day's. */
	double end = start + row->wall_seconds - SG_SAME_SECONDS;

	if (!capacity->nodes)
		capacity->first = capacity->last = start;

	struct sg_pool_node *node = node_of(capacity, row->host, start);

	widen(&node->first, &node->last, start, end);
	widen(&capacity->first, &capacity->last, start, end);
	SG_EACH_ROW_GPU(gpu, row) {
		node->named_cards += sg_key_set_add(
			&capacity->cards, sg_key_of(node->key, sg_hash(sg_row_gpu_id(gpu))));
		if (gpu->number < SG_MAX_GPUS)
			node->numbered_cards =
				sg_max(node->numbered_cards, (size_t)gpu->number + 1);
	}
}

static int month_of(double time)
{
	char *rest;
	struct sg_day day = sg_day_at(time);
	long year = strtol(day.text, &rest, 10);

	return (int)(12 * year + strtol(rest + 1, NULL, 10));
}

void sg_capacity_count(struct sg_capacity *capacity)
{
	int first = capacity->first_month = month_of(capacity->first);
	int count = capacity->month_count = month_of(capacity->last) - first + 1;
	double *cards = capacity->cards_in_month = sg_or_die(calloc(count + 1, sizeof *cards));

	for (const struct sg_pool_node *node = capacity->nodes; node; node = node->hh.next) {
		size_t own = sg_max(node->named_cards, node->numbered_cards);

		cards[month_of(node->first) - first] += (double)own;
		cards[month_of(node->last) - first + 1] -= (double)own;
		capacity->node_count++;
		capacity->card_count += own;
	}
	for (int i = 1; i < count; i++)
		cards[i] += cards[i - 1];
}

double sg_capacity_cards_at(const struct sg_capacity *capacity, double time)
{
	int month = month_of(time) - capacity->first_month;

	return month >= 0 && month < capacity->month_count ? capacity->cards_in_month[month] : 0;
}

void sg_capacity_free(struct sg_capacity *capacity)
{
	SG_HASH_FREE(capacity->nodes);
	sg_key_set_free(&capacity->cards);
	free(capacity->cards_in_month);
}
