/*
 * This process's part in sharing one card's time. It reads the other jobs' states from the card's
 * peer directory, steps its job's turn, and publishes the result there.
 */
#pragma once

#include "core/state/ledger.h"
#include "core/state/peer_dir.h"
#include "job/time/limit.h"
#include "job/time/pace.h"

/* What other jobs take of the card. */
struct sg_contention {
	/*
	 * The part of the card that the jobs with work on it take from one that wants all of it.
	 * The second counts only those that are outside the jobs around ours.
	 */
	atomic_uint competitors_ppm, external_jobs_ppm;
	atomic_int turn_depth;    /* of the job that takes the turns */
	atomic_bool has_no_share; /* the process has no ledger, so it will never have a share */
};

/* What a launch must do. Every update decides it anew. */
enum sg_admission { SG_ASK_FIRST, SG_KEEP_PACE, SG_ONLY_COUNT, SG_UNREGULATED };

struct sg_time_share {
	struct sg_card *card;
	struct sg_sharing *_Atomic sharing;      /* in the ledger of the job that takes the turns */
	_Atomic uint64_t *_Atomic busy_until_ns; /* this process's word in `sharing` */
	uint64_t job, family;                    /* as the peers know them */

	/* As they were last set. */
	uint32_t weight;
	struct sg_time_limits limits;
	atomic_bool has_weight, has_limit, is_backfill;

	atomic_bool has_joined, has_peers, has_classmates, is_contested, takes_turns;
	atomic_bool is_lending; /* it is an owner, and there is backfill on the card */
	_Atomic uint64_t owners_working_until_ns;
	uint64_t looked_ns; /* for backfill, since it left the card */
	atomic_uint admission;
	_Atomic uint64_t active_ns, noted_launches;
	struct sg_pace pace;
	struct sg_peer_dir peer_dir;
};

/* The card's share, which joins its peers if it has not. NULL if the job has no ledger. */
struct sg_time_share *sg_time_share_join(struct sg_card *card);

static inline bool sg_time_share_is_regulated(const struct sg_time_share *share)
{
	return share->has_limit || share->is_contested || share->is_backfill;
}

static inline bool sg_time_share_has_turn(const struct sg_time_share *share)
{
	return !share->takes_turns || sg_phase_may_launch(share->sharing->phase);
}

/* Reads the peers, steps the job's turn and publishes it. Sets the card's contention. */
void sg_time_share_update(struct sg_time_share *share);

/* How long backfill must still wait for the owners, as of the last update. */
uint64_t sg_time_share_owners_ns(const struct sg_time_share *share, uint64_t now_ns);

/* ---- For the meter's thread ---- */

/* Updates the share, or leaves an idle card. Returns whether the card is shared or limited. */
bool sg_time_share_sample(struct sg_card *card, bool has_work, uint64_t now_ns);

/* Ends a turn whose work has paused as soon as the rule allows, not a whole sample later. */
void sg_time_shares_end_paused_turns(void);

/* A share stays joined while there is work, or a launch that is being held back. */
bool sg_time_shares_any_joined(void);
void sg_time_shares_leave(void);
