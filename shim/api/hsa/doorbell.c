/*
 * A program hands packets to the device by storing to a queue's doorbell signal. While the gate is
 * closed, this counts those packets and has some of them timed.
 */
#include "api/cards.h"
#include "api/hsa/queues.h"
#include "job/job.h"
#include "job/message.h"
#include "job/time/card_time.h"
#include "job/time/gate.h"
#include "job/time/meter.h"

typedef void store_fn(uint64_t signal, int64_t value);

static store_fn count_relaxed, count_release;

/*
 * What a store to a signal calls: ROCr's own function, or while the gate is closed the one that
 * counts. A HIP launch has tested two gates by now, and a pointer spares it a third test.
 */
static store_fn *_Atomic relaxed, *_Atomic release;

atomic_uint sg_hsa_gate_is_closed;

static void follow(unsigned reasons)
{
	bool has_own_queue = false;

	SG_EACH_QUEUE(queue)
		has_own_queue |= !queue->is_from_hip;
	sg_hsa_gate_is_closed = has_own_queue ? reasons : 0;
	relaxed = reasons ? count_relaxed : real_hsa_signal_store_relaxed;
	release = reasons ? count_release : real_hsa_signal_store_screlease;
}

void sg_hsa_follow_gate(void)
{
	sg_gate_follow(follow);
}

#define STORE(name, pointer)                           \
	void on_##name(uint64_t signal, int64_t value) \
	{                                              \
		store_fn *store = pointer;             \
                                                       \
		store(signal, value);                  \
	}

STORE(hsa_signal_store_relaxed, relaxed)
STORE(hsa_signal_store_screlease, release)
STORE(hsa_signal_store_release, release)

static void report_unknown_queue(const struct sg_hsa_signal *doorbell)
{
	hsa_agent_t agent;

	if (!sg_message_is_new("unknown queue"))
		return;
	sg_recorder_degrade("this process made a GPU queue in a way that slotgpu does not know, so "
	                    "its GPU time is neither measured nor limited; upgrade slotgpu");

	struct sg_card *card = real_hsa_amd_queue_get_info && doorbell->queue &&
	                                       real_hsa_amd_queue_get_info(
						       doorbell->queue, HSA_AMD_QUEUE_INFO_AGENT,
						       &agent) == HSA_STATUS_SUCCESS
	                               ? sg_hsa_card(agent)
	                               : NULL;

	if (card) {
		sg_busy_time_give_up(card);
		return;
	}
	SG_EACH_GPU(gpu, sg_slot_gpus_of(&sg_job()->slot, SG_AMD))
		if ((card = sg_card_of(gpu)))
			sg_busy_time_give_up(card);
}

static unsigned slot_of(const struct sg_hsa_packet *dispatch)
{
	const uint32_t *grid = dispatch->kernel.grid;

	return sg_kernel_slot(dispatch->kernel.code, (uint64_t)grid[0] * grid[1] * grid[2]);
}

static void count_packet(struct sg_hsa_watched *queue, uint64_t index)
{
	const struct sg_hsa_packet *packet = sg_hsa_packet_at(queue->handle, index);
	struct sg_estimate *estimate = &queue->card->time->estimate;
	uint8_t type = sg_hsa_packet_type(packet);

	if (type == HSA_PACKET_TYPE_KERNEL_DISPATCH) {
		unsigned slot = slot_of(packet);

		if (sg_estimate_launch(estimate, slot)) {
			SG_LOCKED(&sg_hsa_lock);

			sg_hsa_stamp_begin(queue, index, slot);
		}
	} else if (type == HSA_PACKET_TYPE_VENDOR_SPECIFIC && !sg_hsa_is_value_barrier(packet)) {
		estimate->epoch++;
	}
}

/*
 * Counts the packets up to `last`, as one store may hand over a whole graph. Uncounted packets that
 * the device has already read date from when the gate was open, and are skipped.
 */
static void count_packets(struct sg_hsa_watched *queue, uint64_t last)
{
	uint64_t index = atomic_exchange(&queue->counted, last + 1);

	if (queue->stamps.borrowed_count) {
		SG_LOCKED(&sg_hsa_lock);

		sg_hsa_stamps_poll(queue, 0, false);
	}
	if (index != last && queue->card->time->estimate.is_on)
		index = sg_min(sg_max(index, real_hsa_queue_load_read_index_relaxed(queue->handle)),
		               last);
	else
		index = last;
	for (; index <= last; index++)
		count_packet(queue, index);
}

static void count(uint64_t signal, int64_t value)
{
	struct sg_hsa_watched *queue = signal ? sg_hsa_queue_of(signal) : NULL;

	if (!queue) {
		if (signal && sg_hsa_signal(signal)->kind < 0)
			report_unknown_queue(sg_hsa_signal(signal));
		return;
	}
	if (sg_gate_is_closed & SG_GATE_METER_IDLE)
		sg_meter_wake();
	count_packets(queue, (uint64_t)value);
}

static __attribute__((noinline)) void count_and_store(uint64_t signal, int64_t value,
                                                      store_fn *store)
{
	count(signal, value);
	store(signal, value);
}

/* Most stores hand over one untimed kernel. This counts it, or does nothing and returns false. */
static inline __attribute__((always_inline)) bool count_plain_launch(uint64_t signal,
                                                                     uint64_t index)
{
	struct sg_hsa_watched *queue = sg_hsa_queue_of(signal);

	if (!signal || !queue || queue->counted != index || queue->stamps.borrowed_count ||
	    sg_gate_is_closed & SG_GATE_METER_IDLE)
		return false;

	const struct sg_hsa_packet *packet = sg_hsa_packet_at(queue->handle, index);

	if (sg_hsa_packet_type(packet) != HSA_PACKET_TYPE_KERNEL_DISPATCH ||
	    !sg_estimate_unstamped_launch(&queue->card->time->estimate, slot_of(packet)))
		return false;
	queue->counted = index + 1;
	return true;
}

static void count_relaxed(uint64_t signal, int64_t value)
{
	if (count_plain_launch(signal, (uint64_t)value))
		real_hsa_signal_store_relaxed(signal, value);
	else
		count_and_store(signal, value, real_hsa_signal_store_relaxed);
}

static void count_release(uint64_t signal, int64_t value)
{
	if (count_plain_launch(signal, (uint64_t)value))
		real_hsa_signal_store_screlease(signal, value);
	else
		count_and_store(signal, value, real_hsa_signal_store_screlease);
}
