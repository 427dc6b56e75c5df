/* What a site's HTCondor does without us. `condor config` keeps it, or refuses with the reason. */
#pragma once

#include "condor/inventory_flags.h"
#include "condor/slots.h"
#include "core/scheduler/ad.h"

#define SG_MOST_DISCOVERY_WORDS 64

/* Starts as {0}. */
struct sg_condor_site {
	char *knobs;
	char *wrapper;                   /* or "" */
	char *files[SG_SITE_FILE_COUNT]; /* from STARTER_JOB_ENVIRONMENT, or NULL */

	char *discovery_flags; /* those beside GPU_DISCOVERY_EXTRA */
	char *words;           /* all of them, which `flags` points into */
	struct sg_inventory_flags flags;
};

/* A pilot's configuration may not be complete yet. Free the site whatever the result. */
bool sg_condor_site_read(struct sg_condor_site *site, bool is_pilot, struct sg_error *error);
void sg_condor_site_free(struct sg_condor_site *site);

/* Takes the site's shares, ids and offline cards into the slots, unless they clash. */
bool sg_condor_site_keep(const struct sg_condor_site *site, struct sg_condor_slots *slots,
                         struct sg_error *error);
