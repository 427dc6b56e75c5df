#include "job/memory/lender.h"

#include <stdlib.h>
#include <sys/prctl.h>

#include "hook/files_thread.h"
#include "hook/thread.h"
#include "job/calls.h"
#include "job/job.h"
#include "job/limits.h"
#include "job/memory/card_lock.h"
#include "job/memory/parking.h"
#include "job/memory/room.h"
#include "job/message.h"

#define HURRIED_TICK_NS (5 * SG_MS)
#define LONGEST_GAP_NS SG_SECOND
#define EVICT_AFTER_NS (10 * SG_SECOND) /* of parking in vain */
#define SAY_AFTER_NS (10 * SG_SECOND)

/* Backfill stays parked for so many times as long as the move took, since its owner may want more.
 */
#define BACKFILL_STAYS_MOVES 4

static void forget_in_child(void);

/* The thread holds it while it is awake. */
static struct sg_mutex lock = SG_MUTEX(forget_in_child);
static atomic_bool is_started;

static struct lender {
	bool is_stopping, is_due;
	enum sg_parking state;
	uint64_t ticked_ns, active_ns, asked_ns, moved_ns;
	uint64_t known_ns; /* from then on, every neighbour that allocates has seen this process */

	/* While it is parked. */
	bool was_interrupted;
	uint64_t stays_until_ns, wanted_ns, claimed_ns;
} own;

static void forget_in_child(void)
{
	own = (struct lender){0};
	is_started = false;
	SG_EACH_CARD(card)
		card->room.is_published = false;
}

/* ---- What the neighbours see ---- */

static enum sg_offer offer(void)
{
	bool is_backfill = sg_job_is_backfill();
	bool may_pass = own.state >= SG_FIRST_OBSTACLE && own.state < SG_FIRST_LASTING_OBSTACLE;

	if (own.state == SG_PARKABLE || own.state == SG_PARKED || (is_backfill && may_pass))
		return SG_OFFERS_PARKING;
	return is_backfill ? SG_OFFERS_EVICTION : SG_OFFERS_NOTHING;
}

static struct sg_holder describe(const struct sg_card *card)
{
	struct sg_holder holder = sg_room_holder(0);
	uint64_t idle_ns = sg_amount_or(sg_job()->policy.park_after_seconds, 0) * SG_SECOND;

	holder.offer = offer();
	holder.held_bytes = own.state == SG_PARKED ? 0 : sg_parking_charged_bytes(card);
	holder.active_ns = own.active_ns;
	holder.parkable_ns = own.active_ns + sg_max(idle_ns, SG_ROOM_NOTICE_NS);
	holder.moved_ns = own.moved_ns;
	holder.claim = card->room.claim;
	return holder;
}

static void exchange(void *unused)
{
	static struct sg_holders holders;
	struct sg_card_dir dir;

	(void)unused;
	own.is_due = false;
	SG_EACH_CARD(card) {
		struct sg_holder holder = describe(card);
		bool is_holder = card->is_in_slot && sg_parking_charged_bytes(card) &&
		                 (!own.is_stopping || own.state == SG_PARKED);

		sg_card_holders_dir(&dir, card, holder.key);
		if (is_holder) {
			sg_holder_publish(&dir, &holder);
			sg_holders_read(&dir, &holders, holder.heartbeat_ns);
			own.is_due |= sg_yield_is_due(&holders, &holder, sg_monotonic_ns());
		} else if (card->room.is_published) {
			sg_holder_remove(&dir);
		}
		if (is_holder && !card->room.is_published) {
			own.known_ns = holder.heartbeat_ns + SG_ROOM_NOTICE_NS;
			sg_room_note_holders(card);
		}
		card->room.is_published = is_holder;
	}
}

/* ---- Yielding ---- */

static void ask_for_eviction(void)
{
	SG_EACH_LEDGER(i) {
		const struct sg_membership *member = sg_recorder_membership(i);

		if (sg_job_limits(i).class == SG_BACKFILL)
			member->control->eviction_ns = sg_ledger_now_ns(&member->identity);
	}
	sg_recorder_post();
	if (sg_message_is_new("eviction"))
		sg_recorder_say(
			"an owner needs the GPU memory that this backfill job holds, so the job "
			"asks its scheduler to evict it");
}

static void park(uint64_t now_ns)
{
	sg_parking_step();
	if ((own.state = sg_parking_review()) != SG_PARKED)
		return;
	own.moved_ns = own.ticked_ns = sg_monotonic_ns();
	own.asked_ns = 0;
	own.stays_until_ns = own.is_due && sg_job_is_backfill()
	                             ? own.moved_ns + BACKFILL_STAYS_MOVES * (own.moved_ns - now_ns)
	                             : 0;

	/* Runtimes also reach libcuda by private tables, and may be waiting in one of those. */
	own.was_interrupted = now_ns < own.active_ns + SG_ROOM_NOTICE_NS;
	sg_files_thread_call(exchange, NULL);
}

/* Returns whether to hurry. */
static bool yield(uint64_t now_ns)
{
	bool is_asked = own.is_due || sg_job_hold() == SG_HOLD_PARKED;
	bool parks = is_asked && own.state == SG_PARKABLE && now_ns >= own.known_ns;

	own.asked_ns = own.is_due ? own.asked_ns ?: now_ns : 0;
	if (own.is_due && sg_job_is_backfill() &&
	    (offer() == SG_OFFERS_EVICTION || now_ns > own.asked_ns + EVICT_AFTER_NS))
		ask_for_eviction();
	if (parks)
		park(now_ns);
	else
		sg_parking_give_up();
	return parks;
}

/* ---- Coming back ---- */

static void drop_claims(void)
{
	SG_EACH_CARD(card)
		card->room.claim = (struct sg_claim){0};
}

/* Needs the cards' locks. It claims room on all of its cards or on none, and gives the worst. */
static enum sg_room_verdict claim_room(uint64_t now_ns)
{
	enum sg_room_verdict worst = SG_ROOM_IS_FREE;
	bool has_all = true;

	SG_EACH_CARD(card) {
		struct sg_room_request request = {
			card, card->room.parked_bytes, .since_ns = own.wanted_ns,
			.deadline_ns = (own.claimed_ns ?: now_ns) +
		                       sg_max(sg_room_patience_ns(), SG_SECOND)};

		if (!card->room.is_published)
			continue;
		worst = (enum sg_room_verdict)sg_max(worst,
		                                     sg_room_judge(&request, &card->room.claim));
		has_all &= card->room.claim.since_ns != 0;
	}
	own.claimed_ns = has_all ? own.claimed_ns ?: now_ns : 0;
	if (!has_all)
		drop_claims();
	return worst;
}

/* Returns whether to hurry. */
static bool come_back(uint64_t now_ns)
{
	enum sg_hold hold = sg_job_hold();

	if (hold == SG_HOLD_PARKED || now_ns < own.stays_until_ns ||
	    !(sg_calls_any_waiting() || (own.was_interrupted && !hold))) {
		own.wanted_ns = own.claimed_ns = 0;
		drop_claims();
		return false;
	}
	own.wanted_ns = own.wanted_ns ?: now_ns;
	if (now_ns > own.wanted_ns + SAY_AFTER_NS && sg_message_is_new("parked"))
		sg_recorder_say(
			"this process's GPU memory is parked in the host's RAM, and its next call "
			"waits until other jobs leave room for it");
	if (now_ns < own.known_ns || !sg_card_try_lock(NULL))
		return true;

	enum sg_room_verdict verdict = claim_room(now_ns);

	if (verdict == SG_ROOM_IS_FREE) {
		sg_parking_restore();
		own.state = SG_PARKABLE;
		own.active_ns = own.ticked_ns = sg_monotonic_ns();
		own.wanted_ns = own.claimed_ns = 0;
		drop_claims();
	}
	sg_files_thread_call(exchange, NULL);
	sg_card_unlock();
	return verdict == SG_ROOM_IS_OFFERED;
}

/* ---- The thread ---- */

/* Returns how long to sleep, or 0 to end. */
static uint64_t tick(void)
{
	SG_LOCKED(&lock);
	uint64_t now_ns = sg_monotonic_ns();

	if (own.is_stopping && own.state != SG_PARKED)
		return 0;

	/* After a stop, the process's file may have been removed. */
	if (now_ns - own.ticked_ns > LONGEST_GAP_NS)
		own.known_ns = now_ns + SG_ROOM_NOTICE_NS;
	own.ticked_ns = now_ns;
	if (sg_parking_was_active() || !own.active_ns)
		own.active_ns = now_ns;
	own.state = sg_parking_review();
	sg_files_thread_call(exchange, NULL);
	return (own.state == SG_PARKED ? come_back(now_ns) : yield(now_ns)) ? HURRIED_TICK_NS
	                                                                    : SG_LENDER_TICK_NS;
}

static void *run(void *unused)
{
	prctl(PR_SET_NAME, "slotgpu-lender");
	for (uint64_t pause_ns; (pause_ns = tick());)
		sg_calls_sleep(pause_ns);
	return unused;
}

/* It waits for a move to end. A parked process can still come back, should a later call need that.
 */
static void stop(void)
{
	SG_LOCKED(&lock);

	own.is_stopping = true;
	own.was_interrupted = false;
	sg_parking_give_up();
	if (is_started && own.state != SG_PARKED)
		sg_files_thread_call(exchange, NULL);
}

void sg_lender_start(void)
{
	if (is_started || !sg_job()->ledger_count)
		return;
	sg_recorder_open();
	if (!sg_job_is_backfill() && !(sg_parking_is_allowed() && sg_parking_driver)) {
		if (sg_parking_is_allowed())
			sg_parking_review();
		return;
	}
	if (atomic_exchange(&is_started, true))
		return;
	if (atexit(stop) != 0 || !sg_thread_start(run))
		sg_recorder_degrade(
			"cannot start a thread, so this process keeps its GPU memory when "
			"another job needs it; check the job's limits on processes and memory");
}
