#include "api/hsa/stamps.h"

#include "api/hsa/queues.h"
#include "hook/machine.h"
#include "job/time/card_time.h"

static struct sg_hsa_stamp *at(struct sg_hsa_stamps *stamps, unsigned place)
{
	return &stamps->ring[place % SG_HSA_MOST_STAMPS];
}

static bool choose_signal(struct sg_hsa_stamp *stamp, struct sg_hsa_packet *packet)
{
	uint64_t programs = packet->completion;

	/* A signal that counts several packets has the times of any of them. */
	if ((programs && sg_hsa_signal(programs)->value != 1) ||
	    (!stamp->own && real_hsa_signal_create(0, 0, NULL, &stamp->own) != HSA_STATUS_SUCCESS))
		return false;
	stamp->signal = programs ?: stamp->own;
	stamp->old_tick = sg_hsa_signal(stamp->signal)->end_tick;
	if (programs)
		return true;

	/* A device that has already read the packet misses this, and the stamp is given up. */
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
	stamps->programs_signals += stamp->signal != stamp->own;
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

/* ROCr converts the times of a signal, and only ours is sure to exist while it does. */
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
	queue->stamps.programs_signals -= stamp->signal != stamp->own;
	stamp->signal = 0;
}

void sg_hsa_stamps_poll(struct sg_hsa_watched *queue, uint64_t done_index)
{
	struct sg_estimate *estimate = &queue->card->time->estimate;
	struct sg_hsa_stamps *stamps = &queue->stamps;
	uint64_t read = real_hsa_queue_load_read_index_relaxed(queue->handle);
	unsigned done = stamps->first;

	/* One that a later one has passed will have no times. */
	for (unsigned place = done; place != stamps->end; place++)
		if (at(stamps, place)->index < done_index ||
		    (at(stamps, place)->signal && has_times(at(stamps, place))))
			done = place + 1;
	for (unsigned place = stamps->first; place != stamps->end; place++) {
		struct sg_hsa_stamp *stamp = at(stamps, place);
		bool is_done = stamps->first != done;

		if (!is_done && stamp->index > read)
			break;
		if (stamp->stamp.epoch == estimate->epoch)
			queue->epoch = stamp->stamp.epoch;
		if (stamp->signal && is_done)
			finish(queue, stamp);
		else if (stamp->signal)
			sg_stamp_run(&stamp->stamp, estimate);
		stamps->first += is_done;
	}
}

hsa_status_t on_hsa_signal_destroy(uint64_t signal)
{
	sg_mutex_lock(&sg_hsa_lock);
	SG_EACH_QUEUE(queue) {
		struct sg_hsa_stamps *stamps = &queue->stamps;

		for (unsigned i = stamps->first; stamps->programs_signals && i != stamps->end; i++)
			if (signal && at(stamps, i)->signal == signal)
				finish(queue, at(stamps, i));
	}
	sg_mutex_unlock(&sg_hsa_lock);
	return real_hsa_signal_destroy(signal);
}
