/* Notes what would tell that a job's peak is only a framework's pool. */
#pragma once

#include "job/card.h"

#define SG_SMALLEST_POOL_BYTES (64 * SG_MIB)

/* For a request of at least that size, which has raised the peak. */
void sg_preallocation_note(const struct sg_card *card, uint64_t bytes);
