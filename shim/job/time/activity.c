#include "job/time/activity.h"

#include "job/recorder.h"

/* With the quiet that backfill keeps, this spans the longest time between two samples. */
#define LAUNCH_COUNTS_FOR_NS (3 * SG_MS / 2)

void sg_activity_note_work(const struct sg_card *card, uint64_t at_ns)
{
	SG_EACH_ENTRY(depth, card) {
		struct sg_activity *activity = sg_recorder_activity(card, depth);

		activity->last_work_ns = sg_ledger_now_ns(&sg_recorder_membership(depth)->identity);
		SG_RAISE(&activity->working_until_ns, at_ns);
	}
}

void sg_activity_note_launch(const struct sg_card *card, uint64_t now_ns)
{
	sg_activity_note_work(card, now_ns + LAUNCH_COUNTS_FOR_NS);
}
