#include "hook/thread.h"
#include "job/time/card_time.h"

#define SHORTEST_POLL_NS (50 * SG_US)
#define LONGEST_POLL_NS SG_MS

/* stall.h explains these. */
#define LEAST_PATIENCE_NS (2 * SG_SECOND)
#define WAITING_PATIENCE_NS (250 * SG_MS)
#define SINGLE_GIVE_UPS 15
#define LARGEST_ALLOWANCE_BITS 20
#define RELEASED_NS (100 * SG_MS)
#define STALLS_AFTER_A_MISTAKE 16

static void give_up(struct sg_stall *stall, const struct sg_card *card, uint64_t start_ns)
{
	unsigned singles = sg_stamping_has_waits(card) ? 0 : SINGLE_GIVE_UPS;
	unsigned doublings = (unsigned)(sg_max(stall->give_ups++, singles) - singles);

	stall->allowance = (1u << sg_min(doublings, LARGEST_ALLOWANCE_BITS)) - 1;
	if (!stall->since_ns)
		stall->since_ns = start_ns;
	if (atomic_exchange(&stall->is_patience_untried, false)) {
		stall->patience_ns = 0;
		stall->stalls_to_ignore = STALLS_AFTER_A_MISTAKE;
	}
}

static uint64_t least_patience_ns(const struct sg_card *card)
{
	bool only_waits = sg_stamping_has_waits(card) &&
	                  card->time->sampling.waiting_ns > WAITING_PATIENCE_NS;

	return only_waits ? WAITING_PATIENCE_NS : LEAST_PATIENCE_NS;
}

bool sg_stall_poll(struct sg_stall *stall, const struct sg_card *card, enum sg_question question,
                   uint64_t start_ns)
{
	uint64_t now_ns = sg_monotonic_ns(), waited_ns = now_ns - start_ns;
	uint64_t least_ns = least_patience_ns(card);

	/* While work keeps ending, the queue is only long. */
	if (waited_ns < sg_max(stall->patience_ns, least_ns) ||
	    now_ns < card->time->estimate.next_end_ns + least_ns) {
		sg_thread_sleep(sg_min(sg_max(SHORTEST_POLL_NS, waited_ns / 100), LONGEST_POLL_NS));
		return true;
	}
	stall->question = question;
	give_up(stall, card, start_ns);
	return false;
}

static void end_stall(struct sg_stall *stall)
{
	stall->since_ns = 0;
	stall->give_ups = stall->allowance = 0;
}

void sg_stall_end_wait(struct sg_stall *stall, uint64_t start_ns)
{
	uint64_t now_ns = sg_monotonic_ns(), since_ns = stall->since_ns;

	if (now_ns - start_ns > LEAST_PATIENCE_NS)
		stall->is_patience_untried = false;
	if (!since_ns)
		return;
	if (stall->stalls_to_ignore) {
		stall->stalls_to_ignore--;
	} else if (now_ns - start_ns > RELEASED_NS) {
		stall->patience_ns =
			sg_min(now_ns - since_ns, SG_LONGEST_AWAITED_NS) * (stall->give_ups + 3);
		stall->is_patience_untried = true;
	}
	end_stall(stall);
}

bool sg_stall_lets_pass(struct sg_stall *stall, struct sg_card *card)
{
	unsigned left = stall->allowance;

	if (stall->since_ns && !sg_probes_ask(card, stall->question)) {
		end_stall(stall);
		return false;
	}
	while (left && !atomic_compare_exchange_weak(&stall->allowance, &left, left - 1))
		;
	return left;
}
