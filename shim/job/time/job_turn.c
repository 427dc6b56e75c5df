#include "job/time/job_turn.h"

#include "job/job.h"
#include "job/time/activity.h"
#include "job/time/card_time.h"

/* A process's claims expire, so that a killed one holds nothing up. */
#define BUSY_FOR_NS (50 * SG_MS)
#define WANTS_FOR_NS (10 * SG_MS)
#define LEASE_NS (10 * SG_MS)

/* These bits of `busy_until_ns` hold the part of the time that the process waits, per mille. */
#define WAITING_BITS UINT64_C(1023)

void sg_job_turn_note_work(struct sg_time_share *share, bool is_busy, uint64_t now_ns)
{
	uint64_t launches = share->pace.launches;

	if (atomic_exchange(&share->noted_launches, launches) != launches) {
		share->sharing->launch_ns = share->active_ns = now_ns;
		sg_activity_note_launch(share->card, now_ns);
	}

	uint64_t until_ns = ((now_ns + BUSY_FOR_NS) & ~WAITING_BITS) |
	                    share->card->time->sampling.waiting_ppm / 1000;
	bool was_busy = atomic_exchange(share->busy_until_ns, is_busy ? until_ns : 0) > now_ns;

	if (is_busy)
		share->active_ns = now_ns;

	/* Work that has ended did so halfway between two looks, on average. */
	if (is_busy || was_busy)
		sg_activity_note_work(share->card, now_ns / 2 + share->active_ns / 2);
}

struct sg_need sg_job_turn_need(const struct sg_time_share *share, uint64_t now_ns)
{
	const struct sg_sharing *sharing = share->sharing;
	struct sg_need need = {.takes_turns = share->takes_turns, .launch_ns = sharing->launch_ns};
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

void sg_job_turn_step(struct sg_time_share *share, bool asks_for_turns, uint64_t now_ns)
{
	struct sg_sharing *sharing = share->sharing;
	uint64_t lease_ns = sharing->lease_ns;

	if (lease_ns - now_ns <= 2 * LEASE_NS ||
	    !atomic_compare_exchange_strong(&sharing->lease_ns, &lease_ns, now_ns + LEASE_NS))
		return;

	struct sg_need need = sg_job_turn_need(share, now_ns);
	struct sg_turn turn = sharing->turn;

	turn.state.job = share->job;
	turn.state.family = share->family;
	turn.state.weight = share->weight;
	turn.state.asks_for_turns = asks_for_turns;
	turn.state.has_short_kernels =
		sharing->has_short_kernels && sg_job()->policy.turns == SG_TURNS_AUTO;
	sg_turn_step(&turn, &need, share->peer_dir.peers, share->peer_dir.classmate_count, now_ns);

	/* If this process was held up past its lease, another may have written a later turn. */
	uint64_t renewed_ns = sg_monotonic_ns() + LEASE_NS;

	lease_ns = now_ns + LEASE_NS;
	if (!atomic_compare_exchange_strong(&sharing->lease_ns, &lease_ns, renewed_ns))
		return;
	sharing->turn = turn;

	uint32_t before = atomic_exchange(&sharing->phase, turn.state.phase);

	sg_peer_dir_publish(&share->peer_dir, &turn.state);
	atomic_compare_exchange_strong(&sharing->lease_ns, &renewed_ns, 0);
	if (sg_phase_holds(before) && !sg_phase_holds(turn.state.phase))
		sg_peer_dir_wake(&share->peer_dir);
}
