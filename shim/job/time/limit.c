#include "job/time/limit.h"

#include "job/job.h"
#include "job/limits.h"

static uint64_t rest_ns(const struct sg_card *card, int depth, uint32_t ppm, bool is_resting,
                        uint64_t now_ns)
{
	struct sg_ledger_gpu *entry = card->entries[depth];
	_Atomic uint64_t *origins_ppm = &sg_recorder_activity(card, depth)->limit_ppm;
	int64_t seen_ns = entry->sharing.limit_origin_ns, origin_ns = seen_ns;
	uint64_t before_ppm = atomic_exchange(origins_ppm, ppm);

	/* A new limit says nothing of the time that was used before it. */
	if (before_ppm && before_ppm != ppm)
		entry->sharing.limit_origin_ns = origin_ns = seen_ns = 0;
	if (ppm == SG_WHOLE)
		return 0;

	uint64_t ns =
		sg_limit_rest_ns(&origin_ns, ppm, sg_ledger_own_ns(entry), is_resting, now_ns);

	if (origin_ns != seen_ns)
		atomic_compare_exchange_strong(&entry->sharing.limit_origin_ns, &seen_ns,
		                               origin_ns);
	return ns;
}

bool sg_limit_renew(struct sg_time_limits *limits, const struct sg_card *card)
{
	bool has_any = false;

	SG_EACH_ENTRY(depth, card) {
		uint32_t ppm = sg_job_enforces() ? sg_job_limits(depth).time_ppm : 0;

		ppm = ppm && ppm < SG_WHOLE ? ppm : SG_WHOLE;
		if (atomic_exchange(&limits->ppm[depth], ppm) != ppm)
			rest_ns(card, depth, ppm, false, sg_monotonic_ns());
		has_any |= ppm < SG_WHOLE;
	}
	return has_any;
}

uint64_t sg_limit_wait_ns(struct sg_time_limits *limits, const struct sg_card *card,
                          bool is_resting, uint64_t now_ns)
{
	uint64_t longest_ns = 0;

	SG_EACH_ENTRY(depth, card) {
		uint32_t ppm = limits->ppm[depth];

		if (ppm && ppm < SG_WHOLE)
			longest_ns =
				sg_max(longest_ns, rest_ns(card, depth, ppm, is_resting, now_ns));
	}
	return longest_ns;
}

void sg_limit_count_held_back(const struct sg_card *card, uint64_t from_ns, uint64_t to_ns,
                              bool is_for_limit)
{
	SG_EACH_ENTRY(depth, card) {
		struct sg_sharing *sharing = &card->entries[depth]->sharing;
		uint64_t until_ns = SG_RAISE(&sharing->held_until_ns, to_ns);
		uint64_t ns = to_ns - sg_min(sg_max(from_ns, until_ns), to_ns);

		sharing->held_back_ns += ns;
		if (is_for_limit)
			sg_recorder_activity(card, depth)->profile.limit_wait_ns += ns;
	}
}
