/* This node's cards, with the numbers and names by which every command shows them. */
#pragma once

#include "core/state/ledger.h"

/* As the kernel and the map describe them. A runtime is asked only for a name that both lack. */
const struct sg_gpus *sg_node_cards(void);

/* Gives the GPU the name that its card has among those, if that has one. */
void sg_take_card_name(struct sg_gpu *gpu);

/*
 * The size of a job's card, or 0 if it cannot be had. Its ledger has that only if the job started a
 * runtime there. The driver is asked at most once, and only where the map does not tell.
 */
uint64_t sg_card_size(const struct sg_ledger_gpu *gpu);
