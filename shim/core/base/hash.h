/* uthash and utlist, set up so that running out of memory never ends the program. */
#pragma once

#define HASH_NONFATAL_OOM 1
#include <uthash.h>
#include <utlist.h>

/* Whether HASH_ADD found the memory for `item`. */
#define SG_HASH_ADDED(item) ((item)->hh.tbl != NULL)

/* Empties the table and frees its items. */
#define SG_HASH_FREE(table)                               \
	do {                                              \
		__typeof__(table) item_ = (table), next_; \
		HASH_CLEAR(hh, table);                    \
		for (; item_; item_ = next_) {            \
			next_ = item_->hh.next;           \
			free(item_);                      \
		}                                         \
	} while (0)
