/* What a job should request next time. */
#pragma once

#include "records/analysis.h"
#include "util/array.h"

struct sg_advice {
	struct sg_strings sentences;
	struct sg_strings lines; /* for its scheduler's submit file, or else for a shell */
};

/* There is always a sentence. There are lines only if its request should change. */
struct sg_advice sg_advise(const struct sg_analysis *analysis);
void sg_advice_free(struct sg_advice *advice);

#define SG_AUTO_ADVICE __attribute__((cleanup(sg_advice_free)))
