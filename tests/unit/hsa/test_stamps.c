/* How long a kernel counts as running, when the device read its packet before our signal was in it.
 */
#include "api/hsa/queues.h"
#include "job/time/card_time.h"
#include "job/time/stops.h"
#include "support.h"

#define KERNEL_NS (10 * SG_MS)
#define WAIT_NS SG_SECOND

static struct sg_card_time card_time;
static uint64_t now_ns, read_index;

/* The linker sends the calls of sg_monotonic_ns here. */
uint64_t virtual_ns(void) __asm__("__wrap_sg_monotonic_ns");

uint64_t virtual_ns(void)
{
	return now_ns;
}

struct sg_stop sg_stops_latest(uint64_t at_ns)
{
	(void)at_ns;
	return (struct sg_stop){0};
}

static hsa_status_t create_signal(int64_t value, uint32_t count, const hsa_agent_t *consumers,
                                  uint64_t *signal)
{
	static struct sg_hsa_signal only;

	(void)value, (void)count, (void)consumers;
	*signal = (uintptr_t)&only;
	return HSA_STATUS_SUCCESS;
}

static void store_signal(uint64_t signal, int64_t value)
{
	sg_hsa_signal(signal)->value = value;
}

static uint64_t load_read_index(const hsa_queue_t *handle)
{
	(void)handle;
	return read_index;
}

#define ROCR(name) __typeof__(real_##name) real_##name
ROCR(hsa_signal_create) = create_signal;
ROCR(hsa_signal_store_screlease) = store_signal;
ROCR(hsa_queue_load_read_index_relaxed) = load_read_index;
ROCR(hsa_system_get_info);
ROCR(hsa_amd_profiling_get_dispatch_time);

/* Stamps packet 0, and samples for WAIT_NS with the queue's head at `head`. */
static uint64_t counted_ns(uint64_t length_ns, uint64_t head, bool is_waiting)
{
	struct sg_hsa_packet ring[4] = {0};
	hsa_queue_t handle = {.ring = ring, .length = SG_COUNT(ring)};
	struct sg_card card = {.time = &card_time};
	struct sg_hsa_watched queue = {.handle = &handle, .card = &card, .is_profiling = true};

	card_time = (struct sg_card_time){.estimate.lengths_ns[0] = length_ns};
	read_index = head;
	sg_hsa_stamp_begin(&queue, 0, 0);
	for (now_ns = SG_SECOND; now_ns <= SG_SECOND + WAIT_NS; now_ns += 2 * SG_MS)
		sg_hsa_stamps_poll(&queue, 0, is_waiting);
	return queue.stamps.ring[0].stamp.counted_ns;
}

TEST(a_kernel_runs_for_as_long_as_its_queue_is_busy)
{
	assert_int_equal(counted_ns(KERNEL_NS, 0, false), WAIT_NS);
	assert_int_equal(counted_ns(KERNEL_NS, 3, false), WAIT_NS);
}

TEST(a_wait_further_down_the_queue_is_not_the_kernels)
{
	assert_int_equal(counted_ns(KERNEL_NS, 2, true), 0);
	assert_int_equal(counted_ns(0, 2, true), 0);
}

TEST(a_kernel_just_before_a_wait_runs_for_its_usual_length)
{
	assert_int_equal(counted_ns(KERNEL_NS, 1, true), KERNEL_NS);
}

TEST(a_new_kernel_just_before_a_wait_may_be_of_any_length)
{
	assert_int_equal(counted_ns(0, 1, true), WAIT_NS);
}

RUN(cmocka_unit_test(a_kernel_runs_for_as_long_as_its_queue_is_busy),
    cmocka_unit_test(a_wait_further_down_the_queue_is_not_the_kernels),
    cmocka_unit_test(a_kernel_just_before_a_wait_runs_for_its_usual_length),
    cmocka_unit_test(a_new_kernel_just_before_a_wait_may_be_of_any_length))
