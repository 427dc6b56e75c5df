#include "job/time/admission.h"

#include <errno.h>

#include "hook/thread.h"
#include "job/time/meter.h"

#define BOARD_POLL_NS (2 * SG_MS)
#define REST_POLL_NS (20 * SG_MS)

static void wait_for_turn(struct sg_seat *seat)
{
	struct sg_sharing *sharing = seat->sharing;
	uint64_t start_ns = sg_monotonic_ns(), updated_ns = start_ns, rest_ns = 0;

	for (uint64_t now_ns = start_ns;; now_ns = sg_monotonic_ns()) {
		rest_ns = sg_seat_rest_ns(seat, rest_ns != 0, now_ns);
		if (!rest_ns && sg_seat_has_turn(seat))
			return;

		bool is_busy = sg_meter_ask(seat->card, SG_IS_BUSY);

		seat->active_ns = now_ns;
		if (!rest_ns)
			sharing->wanted_ns = now_ns;
		sg_seat_note_work(seat, is_busy, now_ns);
		if (!is_busy || now_ns - updated_ns > BOARD_POLL_NS) {
			sg_seat_update(seat);
			updated_ns = now_ns;
		}
		if (!is_busy)
			sg_pace_end_wait(&seat->pace, start_ns);
		else if (!sg_pace_poll(&seat->pace, seat->card, SG_IS_BUSY, start_ns))
			return;
		if (is_busy || (!rest_ns && sg_phase_may_launch(sharing->phase)))
			continue;

		/* A turn that is still held ends as soon as the job's other processes are done. */
		if (sg_phase_holds(sharing->phase))
			sg_thread_sleep(SG_TURN_HOLD_NS / 2);
		else if (rest_ns)
			sg_thread_sleep(sg_min(rest_ns, REST_POLL_NS));
		else
			sg_board_listen(&seat->board, BOARD_POLL_NS);
		start_ns = sg_monotonic_ns();
		sg_seat_count_held_back(seat, now_ns, start_ns);
	}
}

static void admit(struct sg_seat *seat)
{
	struct sg_pace *pace = &seat->pace;

	sg_account_check(sg_monotonic_ns());
	if (!sg_pace_has_allowance(pace, seat->card) &&
	    sg_pace_keep(pace, seat->card, seat->has_peers))
		wait_for_turn(seat);
	seat->sharing->is_light = pace->is_light;
	pace->launches++;
	sg_seat_note_work(seat, true, sg_monotonic_ns());
}

void sg_admit_slowly(struct sg_card *card)
{
	int saved = errno;
	struct sg_seat *seat = sg_seat_take(card);

	if (seat && sg_seat_is_regulated(seat))
		admit(seat);
	errno = saved;
}
