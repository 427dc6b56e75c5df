/* The fields of a record that come from its ledger's profile. */
#pragma once

#include <jansson.h>

#include "records/ledger_copy.h"
#include "util/json.h"

/* A record gives in bytes what a ledger counts in pages. */
static inline json_t *sg_record_bytes(uint64_t pages)
{
	return sg_json_count(sg_times(pages, SG_PAGE_BYTES));
}

/* Each adds to the record, or to its entry for the GPU. A ledger of version 1 has no profile. */
void sg_record_add_origin(json_t *record, const struct sg_ledger *ledger);
void sg_record_add_profile(json_t *entry, const struct sg_ledger_gpu *gpu,
                           const struct sg_ledger_copy *copy);
