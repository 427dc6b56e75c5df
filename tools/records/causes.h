/* An analysis's causes in words. */
#pragma once

#include "records/analysis.h"

extern const char *const sg_cause_ids[SG_CAUSE_COUNT];

#define SG_EACH_CAUSE(cause, causes)                                        \
	for (enum sg_cause(cause) = 0; (cause) < SG_CAUSE_COUNT; (cause)++) \
		if ((causes) >> (cause)&1)

/* One or two sentences on a cause that the analysis has found, for the caller to free. */
char *sg_cause_text(const struct sg_analysis *analysis, enum sg_cause cause);
