#include "job/time/time_shares.h"

#include "hook/thread.h"
#include "job/time/time_share.h"

#define LEAVE_AFTER_NS (250 * SG_MS)

bool sg_seats_look(struct sg_card *card, uint64_t now_ns)
{
	bool has_work = card->time.is_busy || card->time.has_events;
	struct sg_seat *seat = card->time.seat;

	sg_account_check(now_ns);
	sg_account_post();
	card->time.has_events = false;
	if (!seat && has_work)
		seat = sg_seat_take(card);
	if (!seat || (!seat->is_seated && !has_work))
		return false;
	sg_seat_note_work(seat, has_work, now_ns);
	if (now_ns > seat->active_ns + LEAVE_AFTER_NS && !sg_seat_is_in_debt(seat)) {
		sg_seat_leave(seat);
		return false;
	}
	sg_seat_update(seat);
	return seat->has_limit || seat->has_peers;
}

void sg_seats_end_paused_turns(void)
{
	for (struct sg_card *card = sg_account_cards(); card; card = card->next) {
		struct sg_seat *seat = card->time.seat;

		if (seat && seat->takes_turns && seat->sharing->phase == SG_RUNNING &&
		    !*seat->busy_until_ns) {
			sg_thread_sleep(SG_TURN_HOLD_NS);
			sg_seat_update(seat);
		}
	}
}

bool sg_seats_any(void)
{
	for (const struct sg_card *card = sg_account_cards(); card; card = card->next) {
		const struct sg_seat *seat = card->time.seat;

		if (seat && seat->is_seated)
			return true;
	}
	return false;
}

void sg_seats_leave(void)
{
	for (const struct sg_card *card = sg_account_cards(); card; card = card->next) {
		struct sg_seat *seat = card->time.seat;

		if (seat)
			sg_seat_leave(seat);
	}
}
