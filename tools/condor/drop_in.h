/* The text of HTCondor's configuration. */
#pragma once

#include "condor/slots.h"

struct sg_drop_in {
	struct sg_condor_slots slots;
	bool divides, is_packed;
	const char *site_wrapper; /* NULL to ask HTCondor for it */
	const char *pilot;        /* its marker, or NULL */
};

/* For an execute node. */
bool sg_drop_in_write(const struct sg_drop_in *drop_in, struct sg_buffer *out,
                      struct sg_error *error);

/* For an access point. */
void sg_drop_in_write_submit(struct sg_buffer *out);
