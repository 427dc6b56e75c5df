/*
 * Who holds a card's memory and could give it up, and who waits for some. Each such process keeps
 * a file in a directory of the card's. A card with no backfill and no parking has no such files.
 */
#pragma once

#include "core/state/card_dir.h"
#include "core/state/yield.h"

#define SG_HOLDERS_PREFIX "memory-"

/* Fills in `dir` for the holder with that key. */
void sg_holders_init(struct sg_card_dir *dir, const char *ledger_path, const char *gpu_id,
                     uint64_t key);

/* Both do nothing if they fail: such a holder is never asked for its memory. */
void sg_holder_publish(struct sg_card_dir *dir, const struct sg_holder *holder);
void sg_holder_remove(struct sg_card_dir *dir);

/*
 * Reads those that are fresh, and removes the files of long-dead ones. Returns whether there is any
 * file, since a process that is stopped or is moving its memory has a stale one. Makes nothing.
 */
bool sg_holders_read(struct sg_card_dir *dir, struct sg_holders *holders, uint64_t now_ns);

/* The same in an open directory. */
bool sg_holders_list(int directory, struct sg_holders *holders, uint64_t now_ns);
