/* The size of a job's card. Its ledger has that only if the job started a runtime there. */
#pragma once

#include "core/state/ledger.h"

/* 0 if it cannot be had. The driver is asked at most once, and only where the map does not tell. */
uint64_t sg_card_size(const struct sg_ledger_gpu *gpu);
