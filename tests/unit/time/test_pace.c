/* How much a process may queue, on a virtual clock, over a model of one queue. */
#include "hook/thread.h"
#include "job/time/card_time.h"
#include "job/time/stops.h"
#include "support.h"

#define MOST_LAUNCHES 20000
#define ENDLESS_NS (1000000 * SG_SECOND)

static struct model {
	struct sg_card card;
	struct sg_card_time time;
	struct sg_pace pace;
	uint64_t now_ns, ends_ns[MOST_LAUNCHES], lengths_ns[MOST_LAUNCHES];
	unsigned launched, ended, mark;
	bool is_stuck; /* on another queue, which never drains */
} model;

/* The linker sends the calls of sg_monotonic_ns here. */
uint64_t virtual_ns(void) __asm__("__wrap_sg_monotonic_ns");

uint64_t virtual_ns(void)
{
	return model.now_ns;
}

void sg_thread_sleep(uint64_t ns)
{
	model.now_ns += ns;
	while (model.ended < model.launched && model.ends_ns[model.ended] <= model.now_ns)
		sg_estimate_note_end(&model.time.estimate, model.lengths_ns[model.ended++],
		                     model.now_ns);
}

bool sg_probes_ask(struct sg_card *card, enum sg_question question)
{
	(void)card;
	if (question == SG_SET_MARK)
		model.mark = model.launched;
	return model.is_stuck ||
	       model.ended < (question == SG_IS_BUSY ? model.launched : model.mark);
}

bool sg_stamping_has_waits(const struct sg_card *card)
{
	(void)card;
	return false;
}

struct sg_stop sg_stops_latest(uint64_t now_ns)
{
	(void)now_ns;
	return (struct sg_stop){0};
}

static void begin(void)
{
	memset(&model, 0, sizeof model);
	model.card.time = &model.time;
	model.now_ns = 1000 * SG_SECOND;
}

/* Returns how many launches are queued afterwards. */
static unsigned launch(unsigned count, uint64_t kernel_ns)
{
	while (count--) {
		if (!sg_stall_lets_pass(&model.pace.stall, &model.card))
			sg_pace_keep(&model.pace, &model.card, false);
		model.pace.launches++;

		uint64_t free_ns = model.launched ? model.ends_ns[model.launched - 1] : 0;

		model.lengths_ns[model.launched] = kernel_ns;
		model.ends_ns[model.launched++] = sg_max(free_ns, model.now_ns) + kernel_ns;
		sg_thread_sleep(5 * SG_US);
	}
	return model.launched - model.ended;
}

TEST(short_launches_are_queued_by_the_hundred)
{
	begin();
	assert_in_range(launch(10000, 20 * SG_US), 256, 512);
}

TEST(a_warm_up_does_not_open_the_queue_to_long_kernels)
{
	begin();
	launch(12, SG_US);
	for (int i = 0; i < 20; i++)
		assert_in_range(launch(1, SG_SECOND), 1, 4);
}

TEST(a_deep_queue_of_kernels_that_grew_long_is_drained)
{
	const uint64_t lengths_ns[] = {150 * SG_MS, 500 * SG_MS, 2500 * SG_MS, 7 * SG_SECOND};

	for (size_t i = 0; i < SG_COUNT(lengths_ns); i++) {
		begin();
		launch(10000, SG_US);
		assert_in_range(launch(600, lengths_ns[i]), 1, 2);
	}
}

TEST(work_that_never_ends_holds_up_only_the_first_launches)
{
	const uint64_t lengths_ns[] = {SG_US, SG_MS, 300 * SG_MS, ENDLESS_NS};

	for (size_t i = 0; i < SG_COUNT(lengths_ns); i++) {
		begin();
		model.is_stuck = true;
		launch(1000, lengths_ns[i]);

		uint64_t own_ns = lengths_ns[i] == ENDLESS_NS ? 0 : 1000 * lengths_ns[i];

		assert_in_range(model.now_ns - 1000 * SG_SECOND, 0, 80 * SG_SECOND + own_ns);
	}
}

RUN(cmocka_unit_test(short_launches_are_queued_by_the_hundred),
    cmocka_unit_test(a_warm_up_does_not_open_the_queue_to_long_kernels),
    cmocka_unit_test(a_deep_queue_of_kernels_that_grew_long_is_drained),
    cmocka_unit_test(work_that_never_ends_holds_up_only_the_first_launches))
