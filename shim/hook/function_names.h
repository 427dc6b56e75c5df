/* A fast test that every name which we wrap passes, and few others do. */
#pragma once

#include "core/base/text.h"

/* It is narrow, so that a program which looks up close or curl_easy_init causes no scan. */
static inline bool sg_may_be_vendor_function(const char *name)
{
	switch (name[0]) {
	case 'a':
		return sg_skip_prefix(name, "amdsmi_");
	case 'c': /* cuInit and clFinish */
		return ((name[1] == 'u' || name[1] == 'l') && name[2] >= 'A' && name[2] <= 'Z') ||
		       sg_skip_prefix(name, "cuda");
	case 'h':
		return sg_skip_prefix(name, "hip") || sg_skip_prefix(name, "hsa_");
	case 'n':
		return sg_skip_prefix(name, "nvml");
	case 'r':
		return sg_skip_prefix(name, "rsmi_");
	case '_': /* HIP's C++ functions: _Z, a length of two digits, and the name */
		return name[1] == 'Z' && name[2] && name[3] && name[4] == 'h';
	default:
		return false;
	}
}
