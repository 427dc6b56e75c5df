#include "job/time/admission.h"

#include <errno.h>

#include "hook/thread.h"
#include "job/recorder.h"
#include "job/time/meter.h"

#define PEER_DIR_POLL_NS (2 * SG_MS)
#define REST_POLL_NS (20 * SG_MS)

/* Returns when the job has its turn and its limit allows work, or when its own work stalls. */
static void wait_for_turn(struct sg_time_share *share)
{
	struct sg_sharing *sharing = share->sharing;
	uint64_t start_ns = sg_monotonic_ns(), updated_ns = start_ns, rest_ns = 0;

	for (uint64_t now_ns = start_ns;; now_ns = sg_monotonic_ns()) {
		rest_ns = sg_time_share_rest_ns(share, rest_ns != 0, now_ns);
		if (!rest_ns && sg_time_share_has_turn(share))
			return;

		bool is_busy = sg_probes_ask(share->card, SG_IS_BUSY);

		share->active_ns = now_ns;
		if (!rest_ns)
			sharing->wanted_ns = now_ns;
		sg_time_share_note_work(share, is_busy, now_ns);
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
		sg_time_share_count_held_back(share, now_ns, start_ns);
	}
}

static void admit(struct sg_time_share *share)
{
	struct sg_pace *pace = &share->pace;

	sg_recorder_check(sg_monotonic_ns());
	if (!sg_stall_lets_pass(&pace->stall, share->card) &&
	    sg_pace_keep(pace, share->card, share->has_peers))
		wait_for_turn(share);
	share->sharing->has_short_kernels = pace->has_short_kernels;
	pace->launches++;
	sg_time_share_note_work(share, true, sg_monotonic_ns());
}

void sg_admit_slowly(struct sg_card *card)
{
	int saved = errno;
	struct sg_time_share *share = sg_time_share_join(card);

	if (share && sg_time_share_is_regulated(share))
		admit(share);
	errno = saved;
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
