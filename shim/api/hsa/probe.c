/*
 * The probe for ROCr: a queue has work while its read index is behind its write index. Asking HIP
 * would block, and ruin captures.
 */
#include <string.h>

#include "api/hsa/queues.h"
#include "hook/machine.h"
#include "job/time/card_time.h"

/* An idle queue completes a fence well within this time. */
#define FENCE_WAIT_NS (400 * SG_US)
#define POLL_NS (20 * SG_US)

enum state { IDLE, WAITING, BUSY };

/* ---- Fences ---- */

/* It is a GATE line, which declares the real function with no type. */
extern void *real_hsa_queue_cas_write_index_scacq_screl __attribute__((visibility("hidden")));
typedef uint64_t claim_fn(const hsa_queue_t *queue, uint64_t expected, uint64_t value);

static bool fence_is_pending(const struct sg_hsa_fence *fence)
{
	return fence->signal && sg_hsa_signal(fence->signal)->value > 0;
}

/* The device takes the packet when its header changes, so that is written last, in one store. */
static void write_barrier(struct sg_hsa_packet *packet, uint64_t signal)
{
	memset((char *)packet + sizeof packet->header, 0, sizeof *packet - sizeof packet->header);
	packet->completion = signal;
	sg_machine_flush_stores();
	__atomic_store_n(&packet->header,
	                 HSA_PACKET_TYPE_BARRIER_AND | 1 << HSA_PACKET_HEADER_BARRIER,
	                 __ATOMIC_RELEASE);
	sg_machine_flush_stores();
}

/*
 * For a queue that allows many writers, and whose read and write indices are both `index`. False if
 * it has had no packet since the last fence, or cannot take one.
 */
static bool insert_fence(struct sg_hsa_fence *fence, const hsa_queue_t *queue, uint64_t index)
{
	claim_fn *claim = (claim_fn *)real_hsa_queue_cas_write_index_scacq_screl;

	if (index == fence->index || fence_is_pending(fence) ||
	    (!fence->signal &&
	     real_hsa_signal_create(0, 0, NULL, &fence->signal) != HSA_STATUS_SUCCESS) ||
	    claim(queue, index, index + 1) != index)
		return false;
	fence->index = index + 1;
	real_hsa_signal_store_screlease(fence->signal, 1);
	write_barrier(sg_hsa_packet_at(queue, index), fence->signal);
	real_hsa_signal_store_screlease(queue->doorbell, (int64_t)index);
	return true;
}

/* ---- A queue's state ---- */

static bool is_met(int64_t value, uint32_t condition, int64_t wanted)
{
	switch (condition) {
	case HSA_SIGNAL_CONDITION_EQ:
		return value == wanted;
	case HSA_SIGNAL_CONDITION_NE:
		return value != wanted;
	case HSA_SIGNAL_CONDITION_LT:
		return value < wanted;
	default:
		return value >= wanted;
	}
}

static bool is_blocked(const struct sg_hsa_packet *packet)
{
	uint8_t type = sg_hsa_packet_type(packet);
	int awaited = 0, done = 0;

	if (sg_hsa_is_value_barrier(packet))
		return packet->value.signal &&
		       !is_met(sg_hsa_signal(packet->value.signal)->value & packet->value.mask,
		               packet->value.condition, packet->value.wanted);
	if (type != HSA_PACKET_TYPE_BARRIER_AND && type != HSA_PACKET_TYPE_BARRIER_OR)
		return false;
	for (size_t i = 0; i < SG_COUNT(packet->awaited); i++) {
		awaited += packet->awaited[i] != 0;
		done += packet->awaited[i] && sg_hsa_signal(packet->awaited[i])->value == 0;
	}
	return type == HSA_PACKET_TYPE_BARRIER_AND ? done < awaited : awaited && !done;
}

static enum state head_state(const hsa_queue_t *handle, uint64_t read)
{
	const struct sg_hsa_packet *head = sg_hsa_packet_at(handle, read);
	uint32_t header = __atomic_load_n(&head->header, __ATOMIC_ACQUIRE);
	struct sg_hsa_packet copy = *head;

	copy.header = header;
	atomic_thread_fence(memory_order_acquire);

	/* The copy is valid only if the device has not moved past the packet meanwhile. */
	return real_hsa_queue_load_read_index_relaxed(handle) == read && is_blocked(&copy) ? WAITING
	                                                                                   : BUSY;
}

static enum state state_of(const struct sg_hsa_watched *queue)
{
	uint64_t written = real_hsa_queue_load_write_index_relaxed(queue->handle);
	uint64_t read = real_hsa_queue_load_read_index_relaxed(queue->handle);

	if (read < written)
		return head_state(queue->handle, read);
	return fence_is_pending(&queue->fence) ? BUSY : IDLE;
}

/* Needs the lock. A queue that seems idle gets a fence, and is BUSY until the fence completes. */
static enum state fenced_state_of(struct sg_hsa_watched *queue)
{
	enum state state = state_of(queue);
	const hsa_queue_t *handle = queue->handle;

	if (state != IDLE || !queue->has_many_writers || !sg_hsa_may_touch_queues() ||
	    !insert_fence(&queue->fence, handle, real_hsa_queue_load_read_index_relaxed(handle)))
		return state;
	for (uint64_t end_ns = sg_monotonic_ns() + FENCE_WAIT_NS;
	     fence_is_pending(&queue->fence) && sg_monotonic_ns() < end_ns;) {
		sg_mutex_unlock(&sg_hsa_lock);
		sg_thread_sleep(POLL_NS);
		sg_mutex_lock(&sg_hsa_lock);
	}
	return fence_is_pending(&queue->fence) ? BUSY : IDLE;
}

static enum state sample_queue(struct sg_hsa_watched *queue)
{
	const hsa_queue_t *handle = queue->handle;
	struct sg_card_time *time = queue->card->time;
	unsigned epoch = time->estimate.epoch;
	uint64_t written = real_hsa_queue_load_write_index_relaxed(handle);
	enum state state = fenced_state_of(queue);

	if (queue->handle != handle)
		return IDLE;
	if (written)
		sg_busy_time_begin(queue->card, SG_SAMPLED);
	sg_hsa_stamps_poll(queue, state == IDLE ? written : 0, state == WAITING);
	if (state == IDLE)
		queue->epoch = epoch;

	/*
	 * A queue that waits at a barrier may still run the kernel before it. The estimate can
	 * tell, but only if it knows all of the queue's work.
	 */
	bool is_known = time->estimate.is_on && queue->epoch == epoch;

	time->found.is_busy |= state == BUSY || (state == WAITING && is_known);
	time->found.has_unknown_work |= state == BUSY && !is_known;
	return state;
}

/* A card's queues often wait for each other, so the card waits only if none of them is busy. */
static bool sample(void)
{
	bool is_pending = false;
	SG_LOCKED(&sg_hsa_lock);

	SG_EACH_CARD(card) {
		enum state busiest = IDLE;

		SG_EACH_QUEUE(queue) {
			bool is_asked =
				queue->card == card && sg_hsa_queue_of(queue->doorbell) == queue;
			enum state state = is_asked ? sample_queue(queue) : IDLE;

			busiest = state > busiest ? state : busiest;
		}
		if (busiest == WAITING)
			sg_stamping_note_wait(card);
		is_pending |= busiest != IDLE;
	}
	return is_pending;
}

static bool answer(struct sg_hsa_watched *queue, enum sg_question question)
{
	if (question == SG_IS_BUSY)
		return fenced_state_of(queue) != IDLE;
	if (question == SG_IS_BEHIND_MARK)
		return real_hsa_queue_load_read_index_relaxed(queue->handle) < queue->mark;
	queue->mark = real_hsa_queue_load_write_index_relaxed(queue->handle);
	return false;
}

static bool ask(struct sg_card *card, enum sg_question question)
{
	SG_LOCKED(&sg_hsa_lock);

	SG_EACH_QUEUE(queue)
		if (queue->card == card && answer(queue, question))
			return true;
	return false;
}

void sg_hsa_probe_start(void)
{
	static struct sg_probe probe = {.sample = sample, .ask = ask};

	sg_probe_add(&probe);
}
