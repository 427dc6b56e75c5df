/* Finds what a file that is read after our drop-in has taken away from it. */
#pragma once

#include "core/base/error.h"

/* In rising order of harm. */
enum sg_override {
	SG_NOT_OVERRIDDEN,
	SG_OVERRIDDEN_CHECK, /* jobs run as they should, but a fault would go unseen */
	SG_OVERRIDDEN_JOBS,  /* they would lose their caps, or get another job's card */
};

/* The worst in those knobs, with `problem` set. They must have a drop-in of ours. */
enum sg_override sg_overrides_find(const char *knobs, struct sg_error *problem);

/* Whether they do. `knobs` may be NULL. */
bool sg_overrides_have_drop_in(const char *knobs);

#define SG_RESTART_NEEDED "the startd still offers the GPUs of an earlier configuration; restart it"
