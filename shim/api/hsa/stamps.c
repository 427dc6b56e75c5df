#include "api/hsa/stamps.h"

#include "api/hsa/queues.h"
#include "hook/machine.h"
#include "job/time/card_time.h"

static struct sg_hsa_stamp *at(struct sg_hsa_stamps *stamps, unsigned position)
{
	return &stamps->ring[position % SG_HSA_MOST_STAMPS];
}

static bool choose_signal(struct sg_hsa_stamp *stamp, struct sg_hsa_packet *packet)
{
	uint64_t program_signal = packet->completion;

	/* A signal that several packets share could have the times of any of them. */
	if ((program_signal && sg_hsa_signal(program_signal)->value != 1) ||
	    (!stamp->own && real_hsa_signal_create(0, 0, NULL, &stamp->own) != HSA_STATUS_SUCCESS))
		return false;
	stamp->signal = program_signal ?: stamp->own;
	stamp->old_tick = sg_hsa_signal(stamp->signal)->end_tick;
	if (program_signal)
		return true;

	/* If the device has already read the packet it misses this, and the stamp is cancelled. */
	real_hsa_signal_store_screlease(stamp->own, 1);
	__atomic_store_n(&packet->completion, stamp->own, __ATOMIC_RELEASE);
	sg_machine_flush_stores();
	return true;
}

void sg_hsa_stamp_begin(struct sg_hsa_watched *queue, uint64_t index, unsigned slot)
{
	struct sg_estimate *estimate = &queue->card->time->estimate;
	struct sg_hsa_stamps *stamps = &queue->stamps;
	struct sg_hsa_stamp *stamp = at(stamps, stamps->end);

	if (!queue->is_profiling || stamps->end - stamps->first == SG_HSA_MOST_STAMPS ||
	    !choose_signal(stamp, sg_hsa_packet_at(queue->handle, index))) {
		sg_estimate_skip_stamp(estimate, slot);
		return;
	}
	stamp->index = index;
	stamps->borrowed_count += stamp->signal != stamp->own;
	stamps->end++;
	sg_stamp_begin(&stamp->stamp, estimate, slot);
}

static bool has_times(const struct sg_hsa_stamp *stamp)
{
	const struct sg_hsa_signal *signal = sg_hsa_signal(stamp->signal);

	return stamp->signal == stamp->own
	               ? signal->value <= 0 && signal->end_tick != stamp->old_tick
	               : signal->end_tick != stamp->old_tick;
}

/*
 * ROCr converts ticks only from a signal, and the program may destroy its own at any moment. So the
 * ticks are copied to our signal first.
 */
static bool length_of(const struct sg_hsa_watched *queue, const struct sg_hsa_stamp *stamp,
                      uint64_t *ns)
{
	static uint64_t ticks_per_second;
	struct sg_hsa_signal *own = sg_hsa_signal(stamp->own);
	uint64_t times[2];

	own->start_tick = sg_hsa_signal(stamp->signal)->start_tick;
	own->end_tick = sg_hsa_signal(stamp->signal)->end_tick;
	if (!ticks_per_second)
		real_hsa_system_get_info(HSA_SYSTEM_INFO_TIMESTAMP_FREQUENCY, &ticks_per_second);
	if (!ticks_per_second || !own->start_tick || own->end_tick < own->start_tick ||
	    real_hsa_amd_profiling_get_dispatch_time(queue->agent, stamp->own, times) !=
	            HSA_STATUS_SUCCESS)
		return false;
	*ns = (uint64_t)((double)(times[1] - sg_min(times[0], times[1])) * (double)SG_SECOND /
	                 (double)ticks_per_second);
	return true;
}

static void finish(struct sg_hsa_watched *queue, struct sg_hsa_stamp *stamp)
{
	struct sg_card_time *time = queue->card->time;
	uint64_t ns;

	if (has_times(stamp) && length_of(queue, stamp, &ns))
		sg_stamp_end(&stamp->stamp, &time->estimate, ns, time->contention.competitors_ppm);
	else
		sg_stamp_cancel(&stamp->stamp, &time->estimate);
	queue->stamps.borrowed_count -= stamp->signal != stamp->own;
	stamp->signal = 0;
}

/*
 * While a queue waits at a barrier, only the kernel just before it can still run. A stamp that the
 * device missed looks the same as such a kernel, so it is believed only for its usual length.
 */
static bool runs_during_wait(const struct sg_hsa_stamp *stamp, const struct sg_estimate *estimate,
                             uint64_t read)
{
	uint64_t usual_ns = estimate->lengths_ns[stamp->stamp.slot];

	return stamp->index + 1 >= read && (!usual_ns || stamp->stamp.counted_ns < usual_ns);
}

void sg_hsa_stamps_poll(struct sg_hsa_watched *queue, uint64_t done_index, bool is_waiting)
{
	struct sg_estimate *estimate = &queue->card->time->estimate;
	struct sg_hsa_stamps *stamps = &queue->stamps;
	uint64_t read = real_hsa_queue_load_read_index_relaxed(queue->handle);
	unsigned done = stamps->first;

	/* Packets end in order, so all stamps before one that has its times are over too. */
	for (unsigned position = done; position != stamps->end; position++)
		if (at(stamps, position)->index < done_index ||
		    (at(stamps, position)->signal && has_times(at(stamps, position))))
			done = position + 1;
	for (unsigned position = stamps->first; position != stamps->end; position++) {
		struct sg_hsa_stamp *stamp = at(stamps, position);
		bool is_done = stamps->first != done;

		if (!is_done && stamp->index > read)
			break;
		if (stamp->stamp.epoch == estimate->epoch)
			queue->epoch = stamp->stamp.epoch;
		if (stamp->signal && is_done)
			finish(queue, stamp);
		else if (stamp->signal && (!is_waiting || runs_during_wait(stamp, estimate, read)))
			sg_stamp_run(&stamp->stamp, estimate);
		else
			stamp->stamp.running_ns = 0;
		stamps->first += is_done;
	}
}

hsa_status_t on_hsa_signal_destroy(uint64_t signal)
{
	sg_mutex_lock(&sg_hsa_lock);
	SG_EACH_QUEUE(queue) {
		struct sg_hsa_stamps *stamps = &queue->stamps;

		for (unsigned i = stamps->first; stamps->borrowed_count && i != stamps->end; i++)
			if (signal && at(stamps, i)->signal == signal)
				finish(queue, at(stamps, i));
	}
	sg_mutex_unlock(&sg_hsa_lock);
	return real_hsa_signal_destroy(signal);
}
