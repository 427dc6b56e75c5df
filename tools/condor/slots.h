/* The slots of the configuration that `slotgpu condor config` prints. */
#pragma once

#include "condor/cards.h"
#include "core/base/text.h"

enum sg_condor_layout { SG_AS_THEY_ARE, SG_STATIC, SG_BY_MEMORY, SG_BY_NUMA };

struct sg_condor_slots {
	const struct sg_node *node;
	const char *knobs; /* the site's */
	struct sg_gpus cards;
	struct sg_gpus shared; /* those that serve slivers too */
	enum sg_id_style style;
	enum sg_condor_layout layout;
	int shares; /* of each card, or of each of the shared ones */
	bool divides, is_packed;
	bool has_backfill;          /* a slot for it on each card */
	bool has_shares_of_site;    /* the node had them before slotgpu */
	bool has_backfill_of_site;  /* in HTCondor's own kind of backfill slots */
	int mib_per_gpu;            /* of RAM, by NUMA node; 0 lets it follow the CPUs */
	int cpus_per_gpu;           /* by NUMA node; 0 gives the GPUs' slot half of the CPUs */
	struct sg_limits pilot_cap; /* the limits of the job that we are in */
};

/* Whether slots are defined by their cards' ids. Otherwise the node keeps the slots that it has. */
bool sg_condor_slots_name_cards(const struct sg_condor_slots *slots);

/* How many times the inventory lists the card. */
int sg_condor_slots_copies(const struct sg_condor_slots *slots, const struct sg_gpu *card);

/* The memory that jobs may have on a card together, or 0 if that is not known. */
int sg_condor_slots_mib(const struct sg_condor_slots *slots, const struct sg_gpu *card);

/* The cards' ids, for the caller to free. */
char *sg_condor_slots_ids(const struct sg_condor_slots *slots, const struct sg_gpus *cards,
                          const char *separator);

bool sg_condor_slots_write(const struct sg_condor_slots *slots, struct sg_buffer *out,
                           struct sg_error *error);
