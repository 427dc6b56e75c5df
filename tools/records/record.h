/* The usage record: a ledger as the JSON object that docs/accounting.md describes. */
#pragma once

#include <jansson.h>

#include "records/ledger_copy.h"

#define SG_RECORD_VERSION 1

/* A job that is still running has a null `end`. */
json_t *sg_record_from_ledger(const struct sg_ledger_copy *copy);

/* One line for the job's owner, with no prefix and no newline, for the caller to free. */
char *sg_record_summary(const json_t *record);
