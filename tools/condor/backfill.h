/* The part of the drop-in that lends owners' idle cards to backfill. */
#pragma once

#include "core/base/text.h"

/* Adds to SLOTGPU_START, so it goes before that is used. */
void sg_condor_backfill_write_start(struct sg_buffer *out);

/* `tool` is the command's path. */
void sg_condor_backfill_write_evictions(const char *tool, struct sg_buffer *out);
