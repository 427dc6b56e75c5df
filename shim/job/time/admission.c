#include "job/time/admission.h"

#include <errno.h>

#include "hook/thread.h"
#include "job/calls.h"
#include "job/limits.h"
#include "job/time/activity.h"
#include "job/time/job_turn.h"
#include "job/time/meter.h"

#define PEER_DIR_POLL_NS (2 * SG_MS)
#define REST_POLL_NS (20 * SG_MS)
#define OWNERS_POLL_NS SG_MS

/* Returns when the job has its turn and its limit allows work, or when its own work stalls. */
static void wait_for_turn(struct sg_time_share *share)
{
	struct sg_sharing *sharing = share->sharing;
	uint64_t start_ns = sg_monotonic_ns(), updated_ns = start_ns, rest_ns = 0;

	for (uint64_t now_ns = start_ns;; now_ns = sg_monotonic_ns()) {
		rest_ns = sg_limit_wait_ns(&share->limits, share->card, rest_ns != 0, now_ns);
		if ((!rest_ns && sg_time_share_has_turn(share)) || sg_job_hold())
			return;

		bool is_busy = sg_probes_ask(share->card, SG_IS_BUSY);

		share->active_ns = now_ns;
		if (!rest_ns)
			sharing->wanted_ns = now_ns;
		sg_job_turn_note_work(share, is_busy, now_ns);
		if (!is_busy || now_ns - updated_ns > PEER_DIR_POLL_NS) {
			sg_time_share_update(share);
			updated_ns = now_ns;
		}
		if (!is_busy)
			sg_stall_end_wait(&share->pace.stall, start_ns);
		else if (!sg_stall_poll(&share->pace.stall, share->card, SG_IS_BUSY, start_ns))
			return;
		if (is_busy || (!rest_ns && sg_phase_may_launch(sharing->phase)))
			continue;

		/* A turn that is still held ends as soon as the job's other processes are done. */
		if (sg_phase_holds(sharing->phase))
			sg_thread_sleep(SG_TURN_HOLD_NS / 2);
		else if (rest_ns)
			sg_thread_sleep(sg_min(rest_ns, REST_POLL_NS));
		else
			sg_peer_dir_wait(&share->peer_dir, PEER_DIR_POLL_NS);
		start_ns = sg_monotonic_ns();
		sg_limit_count_held_back(share->card, now_ns, start_ns, rest_ns != 0);
	}
}

static uint64_t look_at_owners(struct sg_time_share *share)
{
	sg_time_share_update(share);
	return sg_time_share_owners_ns(share, sg_monotonic_ns());
}

/* Returns whether it waited. Nothing but the owners' pause ends this wait. */
static bool wait_for_owners(struct sg_time_share *share)
{
	uint64_t left_ns = share->is_backfill ? look_at_owners(share) : 0;

	if (!left_ns)
		return false;

	SG_OUTSIDE_CALL;

	for (uint64_t start_ns = sg_monotonic_ns(); left_ns && !sg_job_hold();
	     left_ns = look_at_owners(share)) {
		uint64_t now_ns = sg_monotonic_ns();

		/* An owner that has been busy for long is looked at less often. */
		uint64_t poll_ns =
			sg_min(sg_max((now_ns - start_ns) / 100, OWNERS_POLL_NS), REST_POLL_NS);

		share->active_ns = now_ns;
		sg_thread_sleep(left_ns <= SG_OWNERS_QUIET_NS ? left_ns : poll_ns);
		sg_recorder_check(sg_monotonic_ns());
		sg_limit_count_held_back(share->card, now_ns, sg_monotonic_ns(), false);
	}
	return true;
}

static bool is_paused(void)
{
	sg_recorder_check(sg_monotonic_ns());
	return sg_job_hold() != SG_NOT_HELD;
}

/* The meter goes idle meanwhile. */
static void wait_for_resume(void)
{
	{
		SG_OUTSIDE_CALL;

		while (is_paused())
			sg_thread_sleep(REST_POLL_NS);
	}
	sg_meter_wake();
}

/* False if it waited for the owners, after which all must be asked again. */
static bool pass(struct sg_time_share *share)
{
	struct sg_pace *pace = &share->pace;
	enum sg_company company = share->is_backfill      ? SG_AS_BACKFILL
	                          : share->has_classmates ? SG_WITH_NEIGHBOURS
	                                                  : SG_ALONE;

	if (share->is_lending && share->admission == SG_ASK_FIRST) {
		sg_activity_note_launch(share->card, sg_monotonic_ns());
		sg_time_share_update(share);
	}
	if (sg_time_share_is_regulated(share) && !sg_stall_lets_pass(&pace->stall, share->card) &&
	    sg_pace_keep(pace, share->card, company))
		wait_for_turn(share);
	return !wait_for_owners(share);
}

static void note_launch(struct sg_time_share *share)
{
	if (!sg_time_share_is_regulated(share)) {
		sg_activity_note_launch(share->card, sg_monotonic_ns());
		return;
	}
	share->sharing->has_short_kernels = share->pace.has_short_kernels;
	share->pace.launches++;
	sg_job_turn_note_work(share, true, sg_monotonic_ns());
}

void sg_admit_slowly(struct sg_card *card)
{
	struct sg_time_share *share = card->time->share;

	if (share && share->admission == SG_ONLY_COUNT) {
		share->pace.launches++;
		return;
	}

	SG_KEEP_ERRNO;

	sg_recorder_open();
	do {
		if (is_paused())
			wait_for_resume();
		share = sg_time_share_join(card);
	} while (share && (!pass(share) || is_paused()));
	if (share)
		note_launch(share);
}

void sg_admit_call(void *first_argument, sg_gate_target_fn *target)
{
	if (sg_gate_is_closed & SG_GATE_METER_IDLE)
		sg_meter_wake();

	struct sg_card *card = target(first_argument);

	if (card)
		sg_admit(card);
}

/* The rest of SG_GATE_WRAPPER. */
SG_HIDDEN_ASSEMBLY(sg_admit_call_and_jump, SG_WAIT_AND_JUMP(sg_admit_call));
