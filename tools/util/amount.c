#include "util/amount.h"

#include <inttypes.h>
#include <string.h>

#include "core/base/text.h"

void sg_percent_format(uint32_t ppm, char text[SG_AMOUNT_SIZE])
{
	sg_format(text, SG_AMOUNT_SIZE, "%u.%04u", ppm / 10000, ppm % 10000);

	size_t length = strlen(text);

	while (text[length - 1] == '0')
		length--;
	length -= text[length - 1] == '.';
	sg_copy(text + length, SG_AMOUNT_SIZE - length, "%");
}

void sg_size_format(uint64_t bytes, char text[SG_AMOUNT_SIZE])
{
	const char *unit = "BKMGT";

	for (; bytes && bytes % 1024 == 0 && unit[1]; unit++)
		bytes /= 1024;
	sg_format(text, SG_AMOUNT_SIZE, "%" PRIu64 "%c", bytes, *unit);
}
