#include "job/time/time_share.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "core/base/text.h"
#include "hook/files_thread.h"
#include "hook/thread.h"
#include "job/job.h"
#include "job/message.h"
#include "job/time/gate.h"

/* What a process said lasts this long, so that a killed one holds nothing up. */
#define BUSY_FOR_NS (50 * SG_MS)
#define WANTS_FOR_NS (10 * SG_MS)
#define LEASE_NS (10 * SG_MS)

/*
 * The lowest bits of a process's `busy_until_ns` hold the thousandths of that time that it waits.
 */
#define WAITING_BITS UINT64_C(1023)

static void forget_in_child(void)
{
	for (struct sg_card *card = sg_account_cards(); card; card = card->next)
		card->time.seat = NULL;
}

static struct sg_mutex lock = SG_MUTEX(forget_in_child);

#define EACH_ENTRY(entry, limits, card)                              \
	for (int depth = 0; depth < sg_job()->ledger_count; depth++) \
		if (((entry) = (card)->entries[depth]) &&            \
		    ((limits) = &sg_account_membership(depth)->identity.limits))

/* ---- Taking a seat ---- */

/* Jobs inside a job share its weight. Where it has none, they compete one by one. */
static int find_turn_depth(const struct sg_card *card)
{
	const struct sg_limits *limits;
	const struct sg_ledger_gpu *entry;
	int found = SG_UNKNOWN;

	EACH_ENTRY(entry, limits, card) {
		found = depth;
		if (limits->weight)
			break;
	}
	return found;
}

static struct sg_seat *make(struct sg_card *card)
{
	const struct sg_marker *job = sg_job();

	for (int depth = 0; depth < job->ledger_count; depth++)
		sg_account_entry(card, depth);

	int depth = find_turn_depth(card);
	struct sg_seat *seat = depth == SG_UNKNOWN ? NULL : calloc(1, sizeof *seat);

	if (!seat)
		return NULL;

	const struct sg_membership *member = sg_account_membership(depth);

	card->time.turn_depth = depth;
	seat->card = card;
	seat->sharing = &card->entries[depth]->sharing;
	seat->busy_until_ns = &seat->sharing->busy_until_ns[(unsigned)member->place.record %
	                                                    SG_COUNT(seat->sharing->busy_until_ns)];
	seat->has_limit = sg_job_enforces() && job->slot.limits.time_ppm &&
	                  job->slot.limits.time_ppm < SG_WHOLE;
	seat->job = sg_hash(job->ledgers[depth]);
	seat->family = sg_hash(job->ledgers[0]);
	seat->weight = member->identity.limits.weight ?: 1;
	sg_board_init(&seat->board, job->ledgers[depth], card->gpu.id, seat->job);
	return seat;
}

static struct sg_seat *make_once(struct sg_card *card)
{
	sg_account_open();

	SG_LOCKED(&lock);
	if (!card->time.seat)
		card->time.seat = make(card);
	card->time.has_no_seat = !card->time.seat;
	if (!card->time.seat && sg_job()->slot.limits.time_ppm && sg_message_is_new("no seat"))
		sg_account_degrade("this process has no ledger, so its limit does not hold");
	return card->time.seat;
}

struct sg_seat *sg_seat_take(struct sg_card *card)
{
	struct sg_seat *seat = card->time.seat;

	if (!seat && !card->time.has_no_seat)
		seat = make_once(card);
	if (seat && !seat->is_seated)
		sg_seat_update(seat);
	return seat;
}

/* ---- The turn ---- */

void sg_seat_note_work(struct sg_seat *seat, bool is_busy, uint64_t now_ns)
{
	uint64_t launches = seat->pace.launches;

	if (atomic_exchange(&seat->noted_launches, launches) != launches)
		seat->sharing->launch_ns = seat->active_ns = now_ns;
	*seat->busy_until_ns = is_busy ? ((now_ns + BUSY_FOR_NS) & ~WAITING_BITS) |
	                                         seat->card->time.waiting_ppm / 1000
	                               : 0;
	if (is_busy)
		seat->active_ns = now_ns;
}

/* A job that has its own compute units needs no turns. */
static bool may_take_turns(const struct sg_seat *seat)
{
	return sg_job_enforces() && sg_job()->policy.turns != SG_TURNS_NEVER &&
	       !seat->card->gpu.unit_count;
}

static bool asks_for_turns(const struct sg_seat *seat)
{
	const struct sg_marker *job = sg_job();

	return may_take_turns(seat) &&
	       (job->policy.turns == SG_TURNS_ALWAYS || job->slot.limits.weight || seat->has_limit);
}

static void note_peers(struct sg_seat *seat)
{
	const struct sg_board *board = &seat->board;
	bool is_asked = asks_for_turns(seat);

	for (int i = 0; i < board->peer_count; i++)
		is_asked |= board->peers[i].asks_for_turns;
	seat->card->time.rivals_ppm = sg_rivals_ppm(board->peers, board->peer_count, 0);
	seat->card->time.outsiders_ppm =
		sg_rivals_ppm(board->peers, board->peer_count, seat->family);
	seat->has_peers = board->peer_count > 0;
	seat->is_contested = seat->has_peers && is_asked && may_take_turns(seat);
	seat->takes_turns =
		seat->is_contested &&
		!sg_turn_is_needless(&seat->sharing->turn.stand, board->peers, board->peer_count);
}

static struct sg_need need_of(const struct sg_seat *seat, uint64_t now_ns)
{
	const struct sg_sharing *sharing = seat->sharing;
	struct sg_need need = {.takes_turns = seat->takes_turns, .launch_ns = sharing->launch_ns};
	uint64_t wanted_ns = sharing->wanted_ns;

	need.wants = wanted_ns > need.launch_ns && wanted_ns + WANTS_FOR_NS > now_ns;
	for (size_t i = 0; i < SG_COUNT(sharing->busy_until_ns); i++) {
		uint64_t until_ns = sharing->busy_until_ns[i];

		if (until_ns > now_ns) {
			need.is_busy = true;
			need.working_ppm +=
				SG_WHOLE - 1000 * (uint32_t)sg_min(until_ns & WAITING_BITS, 1000);
		}
	}
	return need;
}

/* One process at a time, by a lease that runs out. The others go by what it last wrote. */
static void step(struct sg_seat *seat, uint64_t now_ns)
{
	struct sg_sharing *sharing = seat->sharing;
	uint64_t lease_ns = sharing->lease_ns;

	if (lease_ns - now_ns <= 2 * LEASE_NS ||
	    !atomic_compare_exchange_strong(&sharing->lease_ns, &lease_ns, now_ns + LEASE_NS))
		return;

	struct sg_need need = need_of(seat, now_ns);
	struct sg_turn turn = sharing->turn;

	turn.stand.job = seat->job;
	turn.stand.family = seat->family;
	turn.stand.weight = seat->weight;
	turn.stand.asks_for_turns = asks_for_turns(seat);
	turn.stand.is_light = sharing->is_light && sg_job()->policy.turns == SG_TURNS_AUTO;
	sg_turn_step(&turn, &need, seat->board.peers, seat->board.peer_count, now_ns);

	/* If this process was held up past its lease, another may have written a later turn. */
	uint64_t renewed_ns = sg_monotonic_ns() + LEASE_NS;

	lease_ns = now_ns + LEASE_NS;
	if (!atomic_compare_exchange_strong(&sharing->lease_ns, &lease_ns, renewed_ns))
		return;
	sharing->turn = turn;

	uint32_t before = atomic_exchange(&sharing->phase, turn.stand.phase);

	sg_board_publish(&seat->board, &turn.stand);
	atomic_compare_exchange_strong(&sharing->lease_ns, &renewed_ns, 0);
	if (sg_phase_holds(before) && !sg_phase_holds(turn.stand.phase))
		sg_board_ring(&seat->board);
}

static void set_gate(void)
{
	bool is_regulated = false;

	for (const struct sg_card *card = sg_account_cards(); card; card = card->next) {
		const struct sg_seat *seat = card->time.seat;

		is_regulated |= seat && sg_seat_is_regulated(seat);
	}
	sg_gate_set(SG_GATE_REGULATED, is_regulated);
}

static void report_no_board(const struct sg_seat *seat, int error)
{
	char text[SG_MESSAGE_SIZE];

	SG_FORMAT(text,
	          "cannot write in %.300s (%s), so this job takes no turns with its neighbours",
	          seat->board.path, strerror(error));
	if (sg_message_is_new("no board"))
		sg_account_say(text);
}

struct visit {
	struct sg_seat *seat;
	int error;
};

static void visit_board(void *argument)
{
	struct visit *visit = argument;
	uint64_t now_ns = sg_monotonic_ns();

	visit->error = sg_board_read(&visit->seat->board, now_ns) ? 0 : errno;
	note_peers(visit->seat);
	step(visit->seat, now_ns);
}

static enum sg_admission admission_of(struct sg_seat *seat, uint64_t now_ns)
{
	if (!sg_seat_is_regulated(seat))
		return SG_UNREGULATED;
	return sg_seat_has_turn(seat) && !sg_seat_rest_ns(seat, false, now_ns) ? SG_KEEP_PACE
	                                                                       : SG_ASK_FIRST;
}

void sg_seat_update(struct sg_seat *seat)
{
	SG_LOCKED(&lock);
	uint64_t now_ns = sg_monotonic_ns();
	struct visit visit = {.seat = seat};

	sg_account_check(now_ns);
	if (seat->noted_launches != seat->pace.launches)
		sg_seat_note_work(seat, true, now_ns);
	sg_files_thread_call(visit_board, &visit);
	if (visit.error && asks_for_turns(seat))
		report_no_board(seat, visit.error);
	if (seat->has_limit || seat->has_peers)
		sg_stamping_start(seat->card);
	seat->admission = admission_of(seat, now_ns);
	if (!atomic_exchange(&seat->is_seated, true))
		seat->active_ns = now_ns;
	set_gate();
}

bool sg_seat_is_in_debt(struct sg_seat *seat)
{
	SG_LOCKED(&lock);

	return seat->takes_turns && sg_turn_is_in_debt(&seat->sharing->turn.stand,
	                                               seat->board.peers, seat->board.peer_count);
}

static void leave_board(void *board)
{
	sg_board_leave(board);
	sg_board_ring(board);
}

void sg_seat_leave(struct sg_seat *seat)
{
	SG_LOCKED(&lock);
	if (!atomic_exchange(&seat->is_seated, false))
		return;

	uint64_t now_ns = sg_monotonic_ns();

	seat->admission = SG_ASK_FIRST;
	sg_account_check(now_ns);
	*seat->busy_until_ns = 0;
	if (!need_of(seat, now_ns).is_busy)
		sg_files_thread_call(leave_board, &seat->board);
	seat->takes_turns = seat->is_contested = seat->has_peers = false;
	seat->card->time.rivals_ppm = seat->card->time.outsiders_ppm = 0;
	set_gate();
}

/* ---- Limits ---- */

uint64_t sg_seat_rest_ns(struct sg_seat *seat, bool is_resting, uint64_t now_ns)
{
	const struct sg_limits *limits;
	struct sg_ledger_gpu *entry;
	uint64_t longest_ns = 0;

	EACH_ENTRY(entry, limits, seat->card) {
		if (!seat->has_limit || !limits->time_ppm)
			continue;

		int64_t seen_ns = entry->sharing.limit_origin_ns, origin_ns = seen_ns;

		longest_ns = sg_max(longest_ns,
		                    sg_limit_rest_ns(&origin_ns, limits->time_ppm,
		                                     sg_ledger_own_ns(entry), is_resting, now_ns));
		if (origin_ns != seen_ns)
			atomic_compare_exchange_strong(&entry->sharing.limit_origin_ns, &seen_ns,
			                               origin_ns);
	}
	return longest_ns;
}

/* The job's threads wait side by side, and that counts once. */
void sg_seat_count_held_back(struct sg_seat *seat, uint64_t from_ns, uint64_t to_ns)
{
	const struct sg_limits *limits;
	struct sg_ledger_gpu *entry;

	EACH_ENTRY(entry, limits, seat->card) {
		uint64_t until_ns = SG_RAISE(&entry->sharing.held_until_ns, to_ns);

		if (until_ns < to_ns)
			entry->sharing.held_back_ns += to_ns - sg_max(from_ns, until_ns);
	}
}
