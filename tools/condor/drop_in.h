/* The drop-in for an execute node. */
#pragma once

#include "condor/pilot.h"
#include "condor/site.h"

struct sg_drop_in {
	struct sg_condor_slots slots;
	const struct sg_condor_site *site;
	const char *site_wrapper;     /* NULL for the one that HTCondor has */
	const struct sg_pilot *pilot; /* or NULL */
};

bool sg_drop_in_write(const struct sg_drop_in *drop_in, struct sg_buffer *out,
                      struct sg_error *error);
