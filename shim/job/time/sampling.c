#include "job/time/card_time.h"

/* The weight that the recent averages keep at each sample. */
#define KEPT_PER_SAMPLE 0.97

/* The neighbours are told, since they can use the time that this process only waits. */
static void note_waiting(struct sg_sampling *sampling, uint64_t pending_ns, uint64_t own_ns)
{
	sampling->waiting_ns = pending_ns && !own_ns ? sampling->waiting_ns + pending_ns : 0;
	if (!pending_ns && !own_ns)
		return;
	sampling->recent_pending_ns =
		sampling->recent_pending_ns * KEPT_PER_SAMPLE + (double)pending_ns;
	sampling->recent_own_ns = sampling->recent_own_ns * KEPT_PER_SAMPLE + (double)own_ns;
	sampling->waiting_ppm = SG_WHOLE - sg_part_ppm((uint64_t)sampling->recent_own_ns,
	                                               (uint64_t)sampling->recent_pending_ns);
}

/* Each of two samples stands for the half of the time between them that is nearer to it. */
bool sg_sampling_take(struct sg_card *card, uint64_t previous_ns, uint64_t now_ns)
{
	struct sg_card_time *time = card->time;
	struct sg_sampling *sampling = &time->sampling;
	struct sg_findings found = time->found;
	uint64_t middle_ns = previous_ns + (now_ns - previous_ns) / 2;
	uint64_t from_ns = sampling->was_busy ? previous_ns : middle_ns;
	uint64_t to_ns = found.is_busy ? now_ns : middle_ns;
	uint64_t event_ns = time->billing.event_ns - sampling->seen_event_ns;
	bool is_shared = sg_time_share_sample(card, found.is_busy || found.has_events, now_ns);
	struct sg_sample sample = {
		.pending_ns = to_ns - from_ns,
		.is_busy = found.is_busy,
		.is_accounted = !found.has_unknown_work && !sampling->had_unknown_work,
		.may_wait = time->contention.competitors_ppm || sg_stamping_has_waits(card)};
	uint64_t own_ns = sg_estimate_own_ns(&time->estimate, &sample);

	if (sample.pending_ns || own_ns)
		sg_busy_time_charge_sample(card, from_ns, to_ns, own_ns);

	/* After the billing, or a burst of launches would pass for a competitor's slices. */
	note_waiting(sampling, found.has_events ? now_ns - previous_ns : sample.pending_ns,
	             own_ns + event_ns);
	if (!sample.pending_ns && !found.has_events && !event_ns)
		sampling->idle_ns += now_ns - previous_ns;
	sampling->seen_event_ns += event_ns;
	sampling->was_busy = found.is_busy;
	sampling->had_unknown_work = found.has_unknown_work;
	time->found = (struct sg_findings){0};
	return sg_stamping_review(card, &sample, own_ns, now_ns) || is_shared;
}
