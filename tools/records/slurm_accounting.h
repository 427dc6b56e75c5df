/* Puts a job's GPU use into Slurm's own database, as a comment that sacct shows. */
#pragma once

#include <jansson.h>

#include "query/slurm_job.h"
#include "records/ledger_copy.h"

/* Both functions wait up to `patience_s` for the database to have the job's end. */

/* When that run of the job ended, in seconds since 1970; 0 if the database does not tell. */
uint64_t sg_slurm_accounting_end(const struct sg_ledger_copy *copy, int patience_s);

/* Adds this node's figures to those of the job's other nodes. Only root may do this. */
void sg_slurm_accounting_add(const struct sg_ledger_copy *copy, const struct sg_slurm_job *job,
                             int patience_s);
