/* The GPUs that a startd can hand out, and their ids. */
#pragma once

#include "query/node.h"

/* A property that repeats a card's id, which a slot's constraint cannot see otherwise. */
#define SG_CARD_ID "SlotgpuId"

#define SG_MOST_SHARES 256 /* of one card */

enum sg_id_style { SG_ID_SHORT, SG_ID_LONG, SG_ID_INDEX };

/*
 * Appends those of the node's GPUs that a job can use, or inside a job, of the job's. With `only`,
 * a list of names, it takes those that are among them.
 */
void sg_cards_find(const struct sg_node *node, const char *only, struct sg_gpus *cards);

/* An id that sg_names_resolve finds again. Only an index changes when another card is lost. */
void sg_cards_id(const struct sg_node *node, const struct sg_gpu *gpu, enum sg_id_style style,
                 char id[SG_ID_SIZE]);

/* The GPU that one name gives, or NULL. */
const struct sg_gpu *sg_cards_named(const struct sg_gpus *gpus, const char *name);

/* Whether any name in the list, which has commas or spaces, is one of the GPU's. */
bool sg_cards_is_listed(const struct sg_node *node, const struct sg_gpu *gpu, const char *list);

/* The id as a part of an attribute's name. */
void sg_cards_label(const char *id, char label[SG_ID_SIZE]);
