#include "core/base/text.h"
#include "job/job.h"
#include "job/recorder.h"
#include "job/time/card_time.h"
#include "job/time/stops.h"

/* Two processes that sample at the same moment may claim the same room, and repay that later. */
#define MOST_ROOM_NS ((int64_t)(200 * SG_MS))
#define LEAST_ROOM_NS (-(int64_t)(20 * SG_MS))

static void report_foreign_gpu(const struct sg_card *card)
{
	char text[SG_MESSAGE_SIZE];

	SG_FORMAT(text, "the job used %s, which %s does not have", sg_card_title(card).text,
	          sg_job_title());
	sg_recorder_count_catch();
	sg_recorder_say(text);
}

void sg_busy_time_begin(struct sg_card *card, enum sg_method method)
{
	if (card->time->billing.methods & method)
		return;
	sg_recorder_open();
	SG_EACH_LEDGER(i) {
		if (sg_recorder_entry(card, i))
			card->entries[i]->methods |= method;
	}
	if (!atomic_fetch_or(&card->time->billing.methods, method) && !card->is_in_slot)
		report_foreign_gpu(card);
}

void sg_busy_time_give_up(struct sg_card *card)
{
	sg_busy_time_begin(card, SG_UNMEASURED);
}

/* The part of the card that the job at that depth could have. */
static double free_part(const struct sg_card *card, int depth)
{
	const struct sg_contention *contention = &card->time->contention;

	return 1 - (double)(depth < contention->turn_depth ? contention->external_jobs_ppm
	                                                   : contention->competitors_ppm) /
	                   SG_WHOLE;
}

/* The time of a long kernel includes the competitors' slices, so it is cut down to that part. */
static uint64_t fair_ns(const struct sg_card *card, int depth, uint64_t ns)
{
	double wanted = 1 - (double)card->time->sampling.waiting_ppm / SG_WHOLE,
	       free = free_part(card, depth);

	return wanted > free ? (uint64_t)((double)ns * free / wanted) : ns;
}

/* Work that may also wait for the host or another card lost at most the competitors' part. */
static int64_t crowded_ns(const struct sg_card *card, int depth, uint64_t added_ns, uint64_t own_ns)
{
	double free = free_part(card, depth), lost_ns = (double)added_ns - (double)own_ns;

	if (sg_stamping_has_waits(card) && lost_ns * free > (double)own_ns * (1 - free))
		lost_ns = (double)own_ns * (1 - free) / free;
	return (int64_t)lost_ns;
}

/* New busy time, which lies between two times of the monotonic clock. */
struct busy_span {
	uint64_t from_ns, to_ns, now_ns;
};

static void note_in_timeline(struct sg_profile *profile, const struct sg_ledger *ledger,
                             const struct busy_span *span, uint64_t own_ns)
{
	uint64_t age_ns = ledger->last_seen_ns - ledger->identity.start_ns;

	sg_timeline_add(&profile->timeline, age_ns - sg_min(span->now_ns - span->from_ns, age_ns),
	                age_ns - sg_min(span->now_ns - sg_min(span->to_ns, span->now_ns), age_ns),
	                own_ns);
}

/* Of the span's `added_ns`, `own_ns` is the job's. An excess is taken from the others' time. */
static void split(struct sg_card *card, int depth, const struct busy_span *span, uint64_t added_ns,
                  uint64_t own_ns)
{
	struct sg_ledger *ledger = sg_recorder_membership(depth)->ledger;
	struct sg_profile *profile = &sg_recorder_activity(card, depth)->profile;
	struct sg_sharing *sharing = &card->entries[depth]->sharing;
	uint64_t others_ns = sharing->others_ns;

	while (added_ns != own_ns &&
	       !atomic_compare_exchange_weak(&sharing->others_ns, &others_ns,
	                                     sg_max(others_ns + added_ns, own_ns) - own_ns))
		;
	if (free_part(card, depth) < 1) {
		sharing->contended_ns += own_ns;
		profile->crowded_ns += crowded_ns(card, depth, added_ns, own_ns);
	}
	sg_ledger_touch(ledger);
	note_in_timeline(profile, ledger, span, own_ns);
}

static void charge_events(struct sg_card *card, uint64_t from_ns, uint64_t to_ns, uint64_t now_ns)
{
	if (from_ns >= to_ns)
		return;
	card->time->billing.event_ns += to_ns - from_ns;
	SG_EACH_LEDGER(i) {
		if (!card->entries[i])
			continue;

		uint64_t added_ns =
			sg_interval_union_add(&card->entries[i]->busy, from_ns, to_ns, now_ns);

		split(card, i, &(struct busy_span){from_ns, to_ns, now_ns}, added_ns,
		      fair_ns(card, i, added_ns));
	}
}

void sg_busy_time_charge_events(struct sg_card *card, uint64_t from_ns, uint64_t to_ns)
{
	uint64_t now_ns = sg_monotonic_ns();
	struct sg_stop stop = sg_stops_latest(now_ns);

	sg_recorder_open();
	sg_recorder_check(now_ns);
	sg_busy_time_begin(card, SG_EVENTS);
	charge_events(card, from_ns, sg_min(to_ns, stop.from_ns), now_ns);
	charge_events(card, sg_max(from_ns, stop.to_ns), to_ns, now_ns);
}

/*
 * The job's processes share its pending time, whichever of them reported it first. Returns how much
 * of `wanted_ns` the others have left.
 */
static uint64_t claim(struct sg_card *card, int depth, uint64_t added_ns, uint64_t wanted_ns)
{
	struct sg_billed *billed = &card->time->billing.billed[depth];
	uint64_t total_ns = card->entries[depth]->busy.total_ns;
	uint64_t own_ns = sg_ledger_own_ns(card->entries[depth]) - added_ns;
	int64_t room_ns = billed->room_ns - (int64_t)(own_ns - billed->own_ns) +
	                  (int64_t)((double)(total_ns - billed->total_ns) * free_part(card, depth));

	room_ns = room_ns < LEAST_ROOM_NS ? LEAST_ROOM_NS : room_ns;

	uint64_t claimed_ns = room_ns > 0 ? sg_min(wanted_ns, (uint64_t)room_ns) : 0;

	room_ns -= (int64_t)claimed_ns;
	*billed = (struct sg_billed){total_ns, own_ns + claimed_ns,
	                             room_ns > MOST_ROOM_NS ? MOST_ROOM_NS : room_ns};
	return claimed_ns;
}

void sg_busy_time_charge_sample(struct sg_card *card, uint64_t from_ns, uint64_t to_ns,
                                uint64_t own_ns)
{
	uint64_t now_ns = sg_monotonic_ns();

	sg_recorder_open();
	sg_recorder_check(now_ns);
	sg_busy_time_begin(card, SG_SAMPLED);
	SG_EACH_LEDGER(i) {
		if (!card->entries[i])
			continue;

		uint64_t added_ns =
			sg_interval_union_add(&card->entries[i]->busy, from_ns, to_ns, now_ns);

		split(card, i, &(struct busy_span){from_ns, to_ns, now_ns}, added_ns,
		      claim(card, i, added_ns, fair_ns(card, i, own_ns)));
	}
}
