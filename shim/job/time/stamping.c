#include "hook/thread.h"
#include "job/time/card_time.h"
#include "job/time/gate.h"

#define WAITS_LAST_NS (10 * SG_SECOND)

/* A launch's latency is some microseconds, so it matters only to a process that launches often. */
#define COUNTING_NS (4 * SG_MS)
#define SLOWEST_LAUNCHING_NS SG_MS
#define TRIAL_NS (50 * SG_MS)
#define PASSED_NS SG_SECOND
#define SMALLEST_GAIN_PERCENT 2

/* The pause grows after a count of few launches, and faster after a trial that gained nothing. */
#define FIRST_PAUSE_NS (5 * SG_MS)
#define LONGEST_COUNT_PAUSE_NS (250 * SG_MS)
#define LONGEST_TRIAL_PAUSE_NS (8 * SG_SECOND)

static struct sg_mutex lock = SG_MUTEX(NULL);

/* Call it with the lock held. */
static void set_stamps(struct sg_card *card, bool is_on)
{
	struct sg_estimate *estimate = &card->time->estimate;
	bool is_counting = false;

	if (is_on && !estimate->is_on)
		estimate->epoch++;
	estimate->is_on = is_on;
	SG_EACH_CARD(each)
		is_counting |= each->time->estimate.is_on ||
		               each->time->stamping.trial == SG_TRIAL_COUNTING;
	sg_gate_set(SG_GATE_COUNTING, is_counting);
}

void sg_stamping_start(struct sg_card *card)
{
	if (card->time->estimate.is_on)
		return;

	SG_LOCKED(&lock);

	set_stamps(card, true);
}

void sg_stamping_require(struct sg_card *card)
{
	card->time->stamping.is_required = true;
	sg_stamping_start(card);
}

void sg_stamping_note_wait(struct sg_card *card)
{
	card->time->stamping.has_new_wait = true;
	sg_stamping_start(card);
}

bool sg_stamping_has_waits(const struct sg_card *card)
{
	const struct sg_stamping *stamping = &card->time->stamping;

	return stamping->is_required || stamping->has_new_wait || stamping->waited_ns;
}

static void pause_trials(struct sg_stamping *stamping, uint64_t pause_ns, uint64_t longest_ns)
{
	stamping->trial = SG_TRIAL_PAUSED;
	stamping->pause_ns = sg_min(sg_max(pause_ns, FIRST_PAUSE_NS), longest_ns);
	stamping->until_ns += stamping->pause_ns;
}

/*
 * A trial counts launches for 4 ms. If they are frequent, it turns stamps on for 50 ms. While they
 * take over 2% of the time off the bill, they stay on for another second. Otherwise it pauses.
 */
static void step_trial(struct sg_stamping *stamping, uint64_t launches, uint64_t now_ns)
{
	uint64_t took_ns = now_ns - stamping->since_ns;

	stamping->since_ns = stamping->until_ns = now_ns;
	if (stamping->trial == SG_TRIAL_PAUSED) {
		stamping->trial = SG_TRIAL_COUNTING;
		stamping->until_ns += COUNTING_NS;
	} else if (stamping->trial == SG_TRIAL_COUNTING) {
		if ((launches - stamping->first_launch) * SLOWEST_LAUNCHING_NS < took_ns) {
			pause_trials(stamping, 2 * stamping->pause_ns, LONGEST_COUNT_PAUSE_NS);
		} else {
			stamping->trial = SG_TRIAL_ON;
			stamping->until_ns += TRIAL_NS;
		}
	} else if (100 * stamping->unbilled_ns > (int64_t)(SMALLEST_GAIN_PERCENT * took_ns)) {
		stamping->trial = SG_TRIAL_PASSED;
		stamping->until_ns += PASSED_NS;
		stamping->pause_ns = 0;
	} else {
		pause_trials(stamping, 8 * sg_max(stamping->pause_ns, TRIAL_NS / 2),
		             LONGEST_TRIAL_PAUSE_NS);
	}
	stamping->first_launch = launches;
	stamping->unbilled_ns = 0;
}

bool sg_stamping_review(struct sg_card *card, const struct sg_sample *sample, uint64_t own_ns,
                        uint64_t now_ns)
{
	struct sg_stamping *stamping = &card->time->stamping;
	const struct sg_time_share *share = card->time->share;
	SG_LOCKED(&lock);

	/* A wait may be anywhere in the queue, until the card has been idle. */
	if (stamping->has_new_wait) {
		stamping->waited_ns = now_ns;
		stamping->has_new_wait = false;
	} else if (!sample->is_busy && now_ns - stamping->waited_ns > WAITS_LAST_NS) {
		stamping->waited_ns = 0;
	}

	stamping->unbilled_ns += (int64_t)(sample->pending_ns - own_ns);
	if (!(card->time->billing.methods & SG_SAMPLED))
		stamping->trial = SG_TRIAL_PAUSED;
	else if (now_ns >= stamping->until_ns)
		step_trial(stamping, card->time->estimate.launches, now_ns);
	set_stamps(card, stamping->trial >= SG_TRIAL_ON || sg_stamping_has_waits(card) ||
	                         (share && (share->has_limit || share->has_peers)));
	return stamping->trial == SG_TRIAL_COUNTING || stamping->trial == SG_TRIAL_ON;
}
