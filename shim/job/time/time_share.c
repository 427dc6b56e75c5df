#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "core/base/text.h"
#include "hook/files_thread.h"
#include "hook/thread.h"
#include "job/job.h"
#include "job/limits.h"
#include "job/memory/lender.h"
#include "job/message.h"
#include "job/time/activity.h"
#include "job/time/card_time.h"
#include "job/time/gate.h"
#include "job/time/job_turn.h"

#define LEAVE_AFTER_NS (250 * SG_MS)

static void forget_in_child(void)
{
	SG_EACH_CARD(card)
		card->time->share = NULL;
}

static struct sg_mutex lock = SG_MUTEX(forget_in_child);

#define EACH_SHARE(each)   \
	SG_EACH_CARD(card) \
		for (struct sg_time_share * (each) = card->time->share; (each); (each) = NULL)

/* ---- Joining ---- */

/*
 * Jobs inside a job share its weight. Where it has none, they compete one by one. Backfill inside
 * an owner is in other turns than that.
 */
static int find_turn_depth(const struct sg_card *card)
{
	bool is_backfill = sg_job_is_backfill();
	int found = SG_UNKNOWN;

	SG_EACH_ENTRY(depth, card) {
		struct sg_limits limits = sg_job_limits(depth);

		found = depth;
		if (limits.weight && sg_limits_are_backfill(&limits) == is_backfill)
			break;
	}
	return found;
}

static void take_turns_as(struct sg_time_share *share, int depth)
{
	const struct sg_marker *job = sg_job();
	struct sg_card *card = share->card;
	struct sg_sharing *sharing = &card->entries[depth]->sharing;
	unsigned record = (unsigned)sg_recorder_membership(depth)->place.record;

	card->time->contention.turn_depth = depth;
	share->sharing = sharing;
	share->busy_until_ns = &sharing->busy_until_ns[record % SG_COUNT(sharing->busy_until_ns)];
	share->job = sg_hash(job->ledgers[depth]);
	share->family = sg_hash(job->ledgers[0]);
	sg_peer_dir_init(&share->peer_dir, job->ledgers[depth], card->gpu.id, share->job);
}

static void leave_peer_dir(void *peer_dir)
{
	sg_peer_dir_leave(peer_dir);
	sg_peer_dir_wake(peer_dir);
}

static void follow_limits(struct sg_time_share *share)
{
	int depth = find_turn_depth(share->card);

	if (depth != share->card->time->contention.turn_depth) {
		sg_files_thread_call(leave_peer_dir, &share->peer_dir);
		take_turns_as(share, depth);
	}

	uint32_t weight = sg_job_limits(depth).weight;

	share->weight = weight ?: 1;
	share->has_weight = weight || sg_job()->slot.limits.weight;
	share->has_limit = sg_limit_renew(&share->limits, share->card);
	share->is_backfill = sg_job_is_backfill();
	if (share->is_backfill)
		sg_lender_start();
	share->peer_dir.own = (struct sg_peer_class){
		share->is_backfill, sg_recorder_activity(share->card, depth)->working_until_ns};
}

static struct sg_time_share *make(struct sg_card *card)
{
	for (int depth = 0; depth < sg_job()->ledger_count; depth++)
		sg_recorder_entry(card, depth);

	int depth = find_turn_depth(card);
	struct sg_time_share *share = depth == SG_UNKNOWN ? NULL : calloc(1, sizeof *share);

	if (share) {
		share->card = card;
		take_turns_as(share, depth);
	}
	return share;
}

static struct sg_time_share *make_once(struct sg_card *card)
{
	const struct sg_limits *limits = &sg_job()->slot.limits;

	sg_recorder_open();

	SG_LOCKED(&lock);
	if (!card->time->share)
		card->time->share = make(card);
	card->time->contention.has_no_share = !card->time->share;
	if (!card->time->share && (limits->time_ppm || sg_limits_are_backfill(limits)) &&
	    sg_message_is_new("no share"))
		sg_recorder_degrade("this process has no ledger, so its %s does not hold",
		                    limits->time_ppm ? "limit" : "class");
	return card->time->share;
}

struct sg_time_share *sg_time_share_join(struct sg_card *card)
{
	struct sg_time_share *share = card->time->share;

	if (!share && !card->time->contention.has_no_share)
		share = make_once(card);
	if (share && !share->has_joined)
		sg_time_share_update(share);
	return share;
}

/* ---- The turn ---- */

/* A job that has its own compute units needs no turns. */
static bool may_take_turns(const struct sg_time_share *share)
{
	return sg_job_enforces() && sg_job()->policy.turns != SG_TURNS_NEVER &&
	       !share->card->gpu.unit_count;
}

static bool asks_for_turns(const struct sg_time_share *share)
{
	return may_take_turns(share) &&
	       (sg_job()->policy.turns == SG_TURNS_ALWAYS || share->has_weight || share->has_limit);
}

static bool has_backfill_peers(const struct sg_time_share *share)
{
	return !share->is_backfill &&
	       share->peer_dir.peer_count > share->peer_dir.classmate_count && sg_job_enforces();
}

/* Turns are taken within a class. */
static void note_peers(struct sg_time_share *share)
{
	const struct sg_peer_dir *peer_dir = &share->peer_dir;
	bool is_asked = asks_for_turns(share);

	for (int i = 0; i < peer_dir->classmate_count; i++)
		is_asked |= peer_dir->peers[i].asks_for_turns;
	share->card->time->contention.competitors_ppm =
		sg_competitors_ppm(peer_dir->peers, peer_dir->peer_count, 0);
	share->card->time->contention.external_jobs_ppm =
		sg_competitors_ppm(peer_dir->peers, peer_dir->peer_count, share->family);
	share->has_peers = peer_dir->peer_count > 0;
	share->has_classmates = peer_dir->classmate_count > 0;
	share->is_lending = has_backfill_peers(share);
	share->owners_working_until_ns = peer_dir->owners_working_until_ns;
	share->is_contested = share->has_classmates && is_asked && may_take_turns(share);
	share->takes_turns = share->is_contested &&
	                     !sg_turn_is_needless(&share->sharing->turn.state, peer_dir->peers,
	                                          peer_dir->classmate_count);
}

static void set_gate(void)
{
	bool is_regulated = sg_job_hold() != SG_NOT_HELD;

	EACH_SHARE(share)
		is_regulated |= sg_time_share_is_regulated(share) || share->is_lending;
	sg_gate_set(SG_GATE_REGULATED, is_regulated);
}

static void report_no_peer_dir(const struct sg_time_share *share, int error)
{
	char text[SG_MESSAGE_SIZE];

	SG_FORMAT(text, "cannot write in %.300s (%s), so this job %s", share->peer_dir.files.path,
	          strerror(error),
	          share->is_backfill ? "does not yield to owners"
	                             : "takes no turns with its neighbours");
	if (sg_message_is_new("no peer directory"))
		sg_recorder_say(text);
}

struct visit {
	struct sg_time_share *share;
	int error;
};

static void visit_peer_dir(void *argument)
{
	struct visit *visit = argument;
	uint64_t now_ns = sg_monotonic_ns();

	visit->error = sg_peer_dir_read(&visit->share->peer_dir, now_ns) ? 0 : errno;
	note_peers(visit->share);
	sg_job_turn_step(visit->share, asks_for_turns(visit->share), now_ns);
}

uint64_t sg_time_share_owners_ns(const struct sg_time_share *share, uint64_t now_ns)
{
	uint64_t until_ns = share->is_backfill ? share->owners_working_until_ns : 0;
	uint64_t quiet_since_ns = now_ns - SG_OWNERS_QUIET_NS;

	return until_ns - sg_min(until_ns, quiet_since_ns);
}

static enum sg_admission admission_of(struct sg_time_share *share, uint64_t now_ns)
{
	bool looks_idle = !*share->busy_until_ns && share->peer_dir.own.working_until_ns <= now_ns;

	/* An owner that backfill takes for idle must announce its next launch. */
	if (sg_job_hold() || (share->is_lending && looks_idle))
		return SG_ASK_FIRST;
	if (!sg_time_share_is_regulated(share))
		return share->is_lending ? SG_ONLY_COUNT : SG_UNREGULATED;
	return sg_time_share_has_turn(share) && !sg_time_share_owners_ns(share, now_ns) &&
	                       !sg_limit_wait_ns(&share->limits, share->card, false, now_ns)
	               ? SG_KEEP_PACE
	               : SG_ASK_FIRST;
}

void sg_time_share_update(struct sg_time_share *share)
{
	SG_LOCKED(&lock);
	uint64_t now_ns = sg_monotonic_ns();
	struct visit visit = {.share = share};

	sg_recorder_check(now_ns);
	if (share->noted_launches != share->pace.launches)
		sg_job_turn_note_work(share, true, now_ns);
	follow_limits(share);
	sg_files_thread_call(visit_peer_dir, &visit);
	if (visit.error && (asks_for_turns(share) || share->is_backfill))
		report_no_peer_dir(share, visit.error);
	if (share->has_limit || share->has_peers)
		sg_stamping_start(share->card);
	share->admission = admission_of(share, now_ns);
	if (!atomic_exchange(&share->has_joined, true))
		share->active_ns = now_ns;
	set_gate();
}

/* Whether the job has had so much more than its share that leaving would wipe out a debt. */
static bool is_in_debt(struct sg_time_share *share)
{
	SG_LOCKED(&lock);

	return share->takes_turns &&
	       sg_turn_is_in_debt(&share->sharing->turn.state, share->peer_dir.peers,
	                          share->peer_dir.classmate_count);
}

static void leave(struct sg_time_share *share)
{
	SG_LOCKED(&lock);
	if (!atomic_exchange(&share->has_joined, false))
		return;

	uint64_t now_ns = sg_monotonic_ns();

	share->admission = SG_ASK_FIRST;
	sg_recorder_check(now_ns);
	*share->busy_until_ns = 0;
	if (!sg_job_turn_need(share, now_ns).is_busy)
		sg_files_thread_call(leave_peer_dir, &share->peer_dir);
	share->takes_turns = share->is_contested = share->has_peers = share->has_classmates = false;
	share->looked_ns = now_ns;
	share->card->time->contention.competitors_ppm =
		share->card->time->contention.external_jobs_ppm = 0;
	set_gate();
}

/* ---- For the meter's thread ---- */

static void look_for_backfill(void *argument)
{
	struct sg_time_share *share = argument;

	sg_peer_dir_read(&share->peer_dir, share->looked_ns);
	share->is_lending = has_backfill_peers(share);
}

/* While the process works on another card, its gate may be open, and must close for backfill. */
static void watch_left_card(struct sg_time_share *share, uint64_t now_ns)
{
	SG_LOCKED(&lock);

	if (now_ns - share->looked_ns < LEAVE_AFTER_NS || !sg_time_shares_any_joined())
		return;
	share->looked_ns = now_ns;
	sg_files_thread_call(look_for_backfill, share);
}

bool sg_time_share_sample(struct sg_card *card, bool has_work, uint64_t now_ns)
{
	struct sg_time_share *share = card->time->share;

	sg_recorder_check(now_ns);
	sg_recorder_post();
	if (!share && has_work)
		share = sg_time_share_join(card);
	if (!share)
		return false;
	if (!share->has_joined && !has_work) {
		watch_left_card(share, now_ns);
		return false;
	}
	sg_job_turn_note_work(share, has_work, now_ns);
	if (now_ns > share->active_ns + LEAVE_AFTER_NS && !is_in_debt(share)) {
		leave(share);
		return false;
	}
	sg_time_share_update(share);
	return share->has_limit || share->has_peers;
}

void sg_time_shares_end_paused_turns(void)
{
	EACH_SHARE(share)
		if (share->takes_turns && share->sharing->phase == SG_RUNNING &&
		    !*share->busy_until_ns) {
			sg_thread_sleep(SG_TURN_HOLD_NS);
			sg_time_share_update(share);
		}
}

bool sg_time_shares_any_joined(void)
{
	EACH_SHARE(share)
		if (share->has_joined)
			return true;
	return false;
}

void sg_time_shares_leave(void)
{
	EACH_SHARE(share)
		leave(share);
}
