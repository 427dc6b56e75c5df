/*
 * This process's seat at one card: it keeps the job's turn and its stand on the board up to date.
 * The turn is the whole job's, and lies in the ledger.
 */
#ifndef SG_JOB_TIME_TIME_SHARE_H
#define SG_JOB_TIME_TIME_SHARE_H

#include "core/state/peer_dir.h"
#include "job/time/pace.h"

/* What a launch must do. It is kept in the process, and renewed at every update. */
enum sg_admission { SG_ASK_FIRST, SG_KEEP_PACE, SG_UNREGULATED };

struct sg_seat {
	struct sg_card *card;
	struct sg_sharing *sharing;      /* the turn's */
	_Atomic uint64_t *busy_until_ns; /* this process's part in that */
	uint64_t job, family;            /* for its stand */
	uint32_t weight;
	bool has_limit;
	atomic_bool is_seated, has_peers, is_contested, takes_turns;
	atomic_uint admission;
	_Atomic uint64_t active_ns, noted_launches;
	struct sg_pace pace;
	struct sg_board board;
};

/* Has a seat taken and updated if it was not. NULL if the job has no ledger to keep a turn in. */
struct sg_seat *sg_seat_take(struct sg_card *card);

static inline bool sg_seat_is_regulated(const struct sg_seat *seat)
{
	return seat->has_limit || seat->is_contested;
}

static inline bool sg_seat_has_turn(const struct sg_seat *seat)
{
	return !seat->takes_turns || sg_phase_may_launch(seat->sharing->phase);
}

/* Notes whether this process has work on the card. */
void sg_seat_note_work(struct sg_seat *seat, bool is_busy, uint64_t now_ns);

/* Reads the board, steps the job's turn and shows it. Sets the card's rivals. */
void sg_seat_update(struct sg_seat *seat);

/* Whether the job has had so much more than its share that it must not leave, and so forget it. */
bool sg_seat_is_in_debt(struct sg_seat *seat);

/* When the process is done with the card, for now. */
void sg_seat_leave(struct sg_seat *seat);

/* How long the limits of the job and of those around it hold it back. */
uint64_t sg_seat_rest_ns(struct sg_seat *seat, bool is_resting, uint64_t now_ns);

void sg_seat_count_held_back(struct sg_seat *seat, uint64_t from_ns, uint64_t to_ns);

#endif
