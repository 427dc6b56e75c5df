#include "job/time/pace.h"

#include "hook/thread.h"

/*
 * A batch is as many launches as take about this long. Long ones go one at a time. A neighbour
 * waits for the queue to drain, but a limit only has the overrun repaid.
 */
#define SHARED_BATCH_NS (4 * SG_MS)
#define LONE_BATCH_NS (12 * SG_MS)
#define LARGEST_BATCH 256
#define LONG_LAUNCH_NS (25 * SG_MS)

/*
 * A warm-up says little about what follows, so a batch is at most an eighth of the launches so far.
 * It may always be two, so that a launch can pass work that is waiting for it.
 */
#define LAUNCHES_PER_BATCHED 8

#define LIGHT_LAUNCH_NS (2 * SG_MS)
#define FULLY_LIGHT 12

#define SHORTEST_POLL_NS (50 * SG_US)
#define LONGEST_POLL_NS SG_MS

/*
 * Work that has not ended by then is long, or waits for a later launch, and nothing tells which.
 * So one launch goes ahead each time, and after several, twice as many as the last time.
 */
#define LEAST_PATIENCE_NS (2 * SG_SECOND)
#define SINGLE_GIVE_UPS 15
#define LARGEST_ALLOWANCE_BITS 20

/* Work that ends this soon after a launch went ahead was waiting for it. */
#define RELEASED_NS (100 * SG_MS)
#define STALLS_AFTER_A_MISTAKE 16

/* ---- Stalls ---- */

static void give_up(struct sg_pace *pace, const struct sg_card *card, uint64_t start_ns)
{
	unsigned singles = sg_stamping_has_waits(card) ? 0 : SINGLE_GIVE_UPS;
	unsigned doublings = (unsigned)(sg_max(pace->give_ups++, singles) - singles);

	pace->allowance = (1u << sg_min(doublings, LARGEST_ALLOWANCE_BITS)) - 1;
	if (!pace->stalled_ns)
		pace->stalled_ns = start_ns;
	if (atomic_exchange(&pace->is_patience_untried, false)) {
		pace->patience_ns = 0;
		pace->stalls_to_ignore = STALLS_AFTER_A_MISTAKE;
	}
}

bool sg_pace_poll(struct sg_pace *pace, const struct sg_card *card, enum sg_question question,
                  uint64_t start_ns)
{
	uint64_t now_ns = sg_monotonic_ns(), waited_ns = now_ns - start_ns;

	/* While work keeps ending, the queue is only long. */
	if (waited_ns < sg_max(pace->patience_ns, LEAST_PATIENCE_NS) ||
	    now_ns < card->time.estimate.next_end_ns + LEAST_PATIENCE_NS) {
		sg_thread_sleep(sg_min(sg_max(SHORTEST_POLL_NS, waited_ns / 100), LONGEST_POLL_NS));
		return true;
	}
	pace->stalled_on = question;
	give_up(pace, card, start_ns);
	return false;
}

static void end_stall(struct sg_pace *pace)
{
	pace->stalled_ns = 0;
	pace->give_ups = pace->allowance = 0;
}

/* A stall that ends by itself was a long kernel. Next time, wait for all that went ahead of it. */
void sg_pace_end_wait(struct sg_pace *pace, uint64_t start_ns)
{
	uint64_t now_ns = sg_monotonic_ns(), stalled_ns = pace->stalled_ns;

	if (now_ns - start_ns > LEAST_PATIENCE_NS)
		pace->is_patience_untried = false;
	if (!stalled_ns)
		return;
	if (pace->stalls_to_ignore) {
		pace->stalls_to_ignore--;
	} else if (now_ns - start_ns > RELEASED_NS) {
		pace->patience_ns =
			sg_min(now_ns - stalled_ns, SG_LONGEST_AWAITED_NS) * (pace->give_ups + 3);
		pace->is_patience_untried = true;
	}
	end_stall(pace);
}

bool sg_pace_has_allowance(struct sg_pace *pace, struct sg_card *card)
{
	unsigned left = pace->allowance;

	if (pace->stalled_ns && !sg_meter_ask(card, pace->stalled_on)) {
		end_stall(pace);
		return false;
	}
	while (left && !atomic_compare_exchange_weak(&pace->allowance, &left, left - 1))
		;
	return left;
}

/* ---- Batches ---- */

static bool wait_for_mark(struct sg_pace *pace, struct sg_card *card, uint64_t start_ns)
{
	if (!sg_meter_ask(card, SG_IS_BEHIND_MARK))
		return true;
	do {
		if (!sg_pace_poll(pace, card, SG_IS_BEHIND_MARK, start_ns))
			return false;
	} while (sg_meter_ask(card, SG_IS_BEHIND_MARK));
	sg_pace_end_wait(pace, start_ns);
	return true;
}

/* The last batch had work pending for `took_ns`, of which `waited_ns` were spent at the mark. */
static void adapt(struct sg_pace *pace, uint64_t batch_ns, uint64_t launches, uint64_t took_ns,
                  uint64_t waited_ns)
{
	uint64_t size = sg_max(pace->size, 1), fitting = launches * batch_ns / sg_max(took_ns, 1);
	uint64_t largest = sg_min(sg_max(pace->launches / LAUNCHES_PER_BATCHED, 2), LARGEST_BATCH);

	/* The first batch after a pause finds an empty queue, so growth needs two short ones. */
	if (atomic_exchange(&pace->was_short, fitting > size) && fitting > size)
		pace->size = (unsigned)sg_min(sg_min(fitting, 2 * size), largest);
	if (waited_ns > batch_ns)
		pace->size = (unsigned)fitting;
	pace->was_long = (pace->was_long ? took_ns : waited_ns) > LONG_LAUNCH_NS * launches;
}

/* It takes many batches to become light, and a few to cease. */
static void weigh(struct sg_pace *pace, bool was_light)
{
	unsigned score = pace->lightness;

	score = (unsigned)(was_light ? sg_min(score + 1, FULLY_LIGHT) : score - sg_min(score, 2));
	pace->lightness = score;
	if (score == 0 || score == FULLY_LIGHT)
		pace->has_short_kernels = score;
}

bool sg_pace_keep(struct sg_pace *pace, struct sg_card *card, bool is_shared)
{
	if (!sg_pace_is_due(pace, &card->time.estimate))
		return true;

	uint64_t start_ns = sg_monotonic_ns(),
		 batch_ns = is_shared ? SHARED_BATCH_NS : LONE_BATCH_NS;
	uint64_t launches = sg_max(pace->launches - pace->first_launch, 1);

	if (!wait_for_mark(pace, card, start_ns))
		return false;
	sg_meter_ask(card, SG_SET_MARK);
	if (launches == 1 && pace->was_long && !wait_for_mark(pace, card, start_ns))
		return false;

	uint64_t now_ns = sg_monotonic_ns(), idle_ns = card->time.idle_ns;
	uint64_t took_ns = now_ns - atomic_exchange(&pace->began_ns, now_ns);

	idle_ns -= atomic_exchange(&pace->began_idle_ns, idle_ns);
	adapt(pace, batch_ns, launches, took_ns - sg_min(idle_ns, took_ns), now_ns - start_ns);
	weigh(pace, took_ns < launches * LIGHT_LAUNCH_NS && !sg_meter_ask(card, SG_IS_BEHIND_MARK));
	pace->first_launch = pace->launches;
	pace->last_launch = pace->launches + sg_max(pace->size, 1);
	pace->last_expected_ns = card->time.estimate.expected_ns + batch_ns;
	pace->room_ns = (int64_t)batch_ns;
	return true;
}

void sg_pace_expect(struct sg_pace *pace, uint64_t ns)
{
	pace->room_ns -= (int64_t)(ns ?: SG_UNTRIED_KERNEL_NS);
	if (pace->room_ns < 0)
		pace->last_launch = 0;
}
