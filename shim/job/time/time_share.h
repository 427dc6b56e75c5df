/*
 * This process's time share at one card: it keeps the job's turn and its peer state on the peer
 * directory up to date. The turn is the whole job's, and lies in the ledger.
 */
#ifndef SG_JOB_TIME_TIME_SHARE_H
#define SG_JOB_TIME_TIME_SHARE_H

#include "core/state/peer_dir.h"
#include "job/time/pace.h"

/* What a launch must do. It is kept in the process, and renewed at every update. */
enum sg_admission { SG_ASK_FIRST, SG_KEEP_PACE, SG_UNREGULATED };

struct sg_time_share {
	struct sg_card *card;
	struct sg_sharing *sharing;      /* the turn's */
	_Atomic uint64_t *busy_until_ns; /* this process's part in that */
	uint64_t job, family;            /* for its peer state */
	uint32_t weight;
	bool has_limit;
	atomic_bool has_joined, has_peers, is_contested, takes_turns;
	atomic_uint admission;
	_Atomic uint64_t active_ns, noted_launches;
	struct sg_pace pace;
	struct sg_peer_dir peer_dir;
};

/* Has a time share taken and updated if it was not. NULL if the job has no ledger to keep a turn
 * in. */
struct sg_time_share *sg_time_share_join(struct sg_card *card);

static inline bool sg_time_share_is_regulated(const struct sg_time_share *share)
{
	return share->has_limit || share->is_contested;
}

static inline bool sg_time_share_has_turn(const struct sg_time_share *share)
{
	return !share->takes_turns || sg_phase_may_launch(share->sharing->phase);
}

/* Notes whether this process has work on the card. */
void sg_time_share_note_work(struct sg_time_share *share, bool is_busy, uint64_t now_ns);

/* Reads the peer directory, steps the job's turn and shows it. Sets the card's competitors. */
void sg_time_share_update(struct sg_time_share *share);

/* Whether the job has had so much more than its share that it must not leave, and so forget it. */
bool sg_time_share_is_in_debt(struct sg_time_share *share);

/* When the process is done with the card, for now. */
void sg_time_share_leave(struct sg_time_share *share);

/* How long the limits of the job and of those around it hold it back. */
uint64_t sg_time_share_rest_ns(struct sg_time_share *share, bool is_resting, uint64_t now_ns);

void sg_time_share_count_held_back(struct sg_time_share *share, uint64_t from_ns, uint64_t to_ns);

#endif
