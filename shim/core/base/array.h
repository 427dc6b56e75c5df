/* Arrays that grow at their end. One starts as NULL, and its capacity follows from its count. */
#pragma once

#include <stdlib.h>

#include "core/base/system.h"

/*
 * Makes room for one more item, and returns the array's new address. If memory runs out, it returns
 * NULL and the array stays as it was.
 */
static inline void *sg_array_grow(void *at, size_t count, size_t item_size)
{
	bool is_full = (count & (count - 1)) == 0; /* the capacity is a power of 2 */

	return is_full ? realloc(at, sg_times(count ? 2 * count : 1, item_size)) : at;
}
