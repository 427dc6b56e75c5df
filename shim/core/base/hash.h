/* uthash and utlist, set up so that running out of memory never ends the program. */
#ifndef SG_BASE_HASH_H
#define SG_BASE_HASH_H

#define HASH_NONFATAL_OOM 1
#include <uthash.h>
#include <utlist.h>

/* Whether HASH_ADD found the memory for `item`. */
#define SG_HASH_ADDED(item) ((item)->hh.tbl != NULL)

#endif
