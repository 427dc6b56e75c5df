#include "query/amd_override.h"

#include "core/base/text.h"

int sg_parse_amd_target(const char *text)
{
	int target = 0;

	for (int part = 0; part < 3; part++) {
		uint64_t number;

		if (!(text = sg_scan_number(text, &number)) || number > 99 ||
		    *text++ != (part < 2 ? '.' : '\0'))
			return 0;
		target = target * 100 + (int)number;
	}
	return target;
}
