/*
 * The lock on a card's memory, which all of the card's jobs share. Where a process may be parked,
 * it is held through each allocation and each move, so that the room that one has seen stays.
 *
 * Any user can take it, and a stopped process keeps it. So it never blocks, and one that has not
 * been free for two minutes is passed over.
 */
#pragma once

#include "core/state/holders.h"
#include "job/card.h"

/* The directory of the card's holders, with `key` for the caller's own file. Needs a ledger. */
void sg_card_holders_dir(struct sg_card_dir *dir, const struct sg_card *card, uint64_t key);

/* Takes that card's lock, or with NULL those of all the cards that have holders; or else none. */
bool sg_card_try_lock(const struct sg_card *only);

/* The same, but it waits. */
void sg_card_lock(const struct sg_card *only);

void sg_card_unlock(void);

/* Whether this thread has taken any. */
bool sg_card_is_locked(void);
