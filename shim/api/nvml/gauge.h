/* Asks NVML how much of a card is free, which CUDA tells only to a process with a context. */
#pragma once

#include "job/card.h"

/* Loads and starts NVML if need be. False if it cannot tell. */
bool sg_nvml_free_bytes(const struct sg_card *card, uint64_t *bytes);
