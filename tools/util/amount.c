#include "util/amount.h"

#include <inttypes.h>

#include "core/base/text.h"

void sg_percent_format(uint32_t ppm, char text[SG_AMOUNT_SIZE])
{
	sg_format(text, SG_AMOUNT_SIZE, "%.10g%%", ppm / 1e4);
}

void sg_size_format(uint64_t bytes, char text[SG_AMOUNT_SIZE])
{
	const char *unit = "BKMGT";

	for (; bytes && bytes % 1024 == 0 && unit[1]; unit++)
		bytes /= 1024;
	sg_format(text, SG_AMOUNT_SIZE, "%" PRIu64 "%c", bytes, *unit);
}
