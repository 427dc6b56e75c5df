/* Writes sizes and percentages as text that parses back to the same value. */
#pragma once

#include "core/gpu/limits.h"

void sg_percent_format(uint32_t ppm, char text[SG_AMOUNT_SIZE]);
void sg_size_format(uint64_t bytes, char text[SG_AMOUNT_SIZE]);
