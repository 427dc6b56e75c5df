#include "job/time/card_time.h"

/* A neighbour must wait for the queue to drain, while a lone job only repays an overrun later. */
static const struct batch_rule {
	uint64_t batch_ns, long_launch_ns;
} rules[] = {[SG_ALONE] = {12 * SG_MS, 25 * SG_MS},
             [SG_WITH_NEIGHBOURS] = {4 * SG_MS, 25 * SG_MS},
             [SG_AS_BACKFILL] = {SG_MS, 3 * SG_MS}};

#define LARGEST_BATCH 256

/*
 * A warm-up says little about what follows, so a batch is at most an eighth of the launches so far.
 * It may always be two, so that a launch can pass work that is waiting for it.
 */
#define LAUNCHES_PER_BATCHED 8

#define SHORT_LAUNCH_NS (2 * SG_MS)
#define TOP_SCORE 12

static bool wait_for_mark(struct sg_pace *pace, struct sg_card *card, uint64_t start_ns)
{
	if (!sg_probes_ask(card, SG_IS_BEHIND_MARK))
		return true;
	do {
		if (!sg_stall_poll(&pace->stall, card, SG_IS_BEHIND_MARK, start_ns))
			return false;
	} while (sg_probes_ask(card, SG_IS_BEHIND_MARK));
	sg_stall_end_wait(&pace->stall, start_ns);
	return true;
}

/* The last batch had work pending for `took_ns`, of which `waited_ns` were spent at the mark. */
static void resize_batch(struct sg_pace *pace, const struct batch_rule *rule, uint64_t launches,
                         uint64_t took_ns, uint64_t waited_ns)
{
	uint64_t size = sg_max(pace->size, 1),
		 fitting = launches * rule->batch_ns / sg_max(took_ns, 1);
	uint64_t largest = sg_min(sg_max(pace->launches / LAUNCHES_PER_BATCHED, 2), LARGEST_BATCH);

	/* The first batch after a pause finds an empty queue, so growth needs two short ones. */
	if (atomic_exchange(&pace->was_short, fitting > size) && fitting > size)
		pace->size = (unsigned)sg_min(sg_min(fitting, 2 * size), largest);
	if (waited_ns > rule->batch_ns)
		pace->size = (unsigned)fitting;
	pace->was_long = (pace->was_long ? took_ns : waited_ns) > rule->long_launch_ns * launches;
}

/*
 * Jobs with short kernels can share a card without turns. A batch of such kernels that has already
 * ended adds 1 to a score and any other takes 2, and the answer changes only at either end.
 */
static void score_batch(struct sg_pace *pace, bool had_short_kernels)
{
	unsigned score = pace->short_kernels_score;

	score = (unsigned)(had_short_kernels ? sg_min(score + 1, TOP_SCORE)
	                                     : score - sg_min(score, 2));
	pace->short_kernels_score = score;
	if (score == 0 || score == TOP_SCORE)
		pace->has_short_kernels = score;
}

bool sg_pace_keep(struct sg_pace *pace, struct sg_card *card, enum sg_company company)
{
	if (!sg_pace_is_due(pace, &card->time->estimate))
		return true;

	uint64_t start_ns = sg_monotonic_ns(), batch_ns = rules[company].batch_ns;
	uint64_t launches = sg_max(pace->launches - pace->first_launch, 1);

	if (!wait_for_mark(pace, card, start_ns))
		return false;
	sg_probes_ask(card, SG_SET_MARK);
	if (launches == 1 && pace->was_long && !wait_for_mark(pace, card, start_ns))
		return false;

	uint64_t now_ns = sg_monotonic_ns(), idle_ns = card->time->sampling.idle_ns;
	uint64_t took_ns = now_ns - atomic_exchange(&pace->began_ns, now_ns);

	idle_ns -= atomic_exchange(&pace->began_idle_ns, idle_ns);
	resize_batch(pace, &rules[company], launches, took_ns - sg_min(idle_ns, took_ns),
	             now_ns - start_ns);
	score_batch(pace, took_ns < launches * SHORT_LAUNCH_NS &&
	                          !sg_probes_ask(card, SG_IS_BEHIND_MARK));
	pace->first_launch = pace->launches;
	pace->last_launch = pace->launches + sg_max(pace->size, 1);
	pace->last_expected_ns = card->time->estimate.expected_ns + batch_ns;
	pace->room_ns = (int64_t)batch_ns;
	return true;
}

void sg_pace_expect(struct sg_pace *pace, uint64_t ns)
{
	pace->room_ns -= (int64_t)(ns ?: SG_UNTRIED_KERNEL_NS);
	if (pace->room_ns < 0)
		pace->last_launch = 0;
}
