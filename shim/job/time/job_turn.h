/* The turn belongs to the whole job, so its processes keep it, and their needs, in the ledger. */
#pragma once

#include "job/time/time_share.h"

/* Notes whether this process has work on the card. */
void sg_job_turn_note_work(struct sg_time_share *share, bool is_busy, uint64_t now_ns);

/* That of all of the job's processes together. */
struct sg_need sg_job_turn_need(const struct sg_time_share *share, uint64_t now_ns);

/* Steps the turn and publishes it, unless another process holds the lease for that. */
void sg_job_turn_step(struct sg_time_share *share, bool asks_for_turns, uint64_t now_ns);
