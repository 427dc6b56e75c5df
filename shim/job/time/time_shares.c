#include "job/time/time_shares.h"

#include "hook/thread.h"
#include "job/time/time_share.h"

#define LEAVE_AFTER_NS (250 * SG_MS)

bool sg_time_shares_sample(struct sg_card *card, uint64_t now_ns)
{
	bool has_work = card->time.is_busy || card->time.has_events;
	struct sg_time_share *share = card->time.share;

	sg_recorder_check(now_ns);
	sg_recorder_post();
	card->time.has_events = false;
	if (!share && has_work)
		share = sg_time_share_join(card);
	if (!share || (!share->has_joined && !has_work))
		return false;
	sg_time_share_note_work(share, has_work, now_ns);
	if (now_ns > share->active_ns + LEAVE_AFTER_NS && !sg_time_share_is_in_debt(share)) {
		sg_time_share_leave(share);
		return false;
	}
	sg_time_share_update(share);
	return share->has_limit || share->has_peers;
}

void sg_time_shares_end_paused_turns(void)
{
	for (struct sg_card *card = sg_recorder_cards(); card; card = card->next) {
		struct sg_time_share *share = card->time.share;

		if (share && share->takes_turns && share->sharing->phase == SG_RUNNING &&
		    !*share->busy_until_ns) {
			sg_thread_sleep(SG_TURN_HOLD_NS);
			sg_time_share_update(share);
		}
	}
}

bool sg_time_shares_any(void)
{
	for (const struct sg_card *card = sg_recorder_cards(); card; card = card->next) {
		const struct sg_time_share *share = card->time.share;

		if (share && share->has_joined)
			return true;
	}
	return false;
}

void sg_time_shares_leave(void)
{
	for (const struct sg_card *card = sg_recorder_cards(); card; card = card->next) {
		struct sg_time_share *share = card->time.share;

		if (share)
			sg_time_share_leave(share);
	}
}
