#include "api/hsa/queues.h"

#include <stdlib.h>

#include "api/hsa/agents.h"
#include "job/job.h"
#include "job/time/card_time.h"

static void forget_in_child(void)
{
	sg_hsa_queues = NULL;
}

struct sg_mutex sg_hsa_lock = SG_MUTEX(forget_in_child);
struct sg_hsa_watched *_Atomic sg_hsa_queues;

bool sg_hsa_may_touch_queues(void)
{
	return sg_job_enforces() && sg_job()->policy.amd_fence != SG_OFF;
}

struct sg_card *sg_hsa_target(void *handle)
{
	SG_EACH_QUEUE(queue)
		if (queue->handle == handle)
			return queue->is_from_hip ? NULL : queue->card;
	return NULL;
}

/* False if memory ran out. */
static bool add_queue(const hsa_queue_t *handle, const struct sg_hsa_watched *made)
{
	SG_LOCKED(&sg_hsa_lock);
	struct sg_hsa_watched *queue = sg_hsa_queues;

	while (queue && queue->handle)
		queue = queue->next;
	if (!queue) {
		if (!(queue = calloc(1, sizeof *queue)))
			return false;
		queue->next = sg_hsa_queues;
		sg_hsa_queues = queue;
	}
	queue->agent = made->agent;
	queue->card = made->card;
	queue->is_from_hip = made->is_from_hip;
	queue->has_many_writers = made->has_many_writers;
	queue->is_profiling = made->is_profiling;
	queue->counted = queue->mark = real_hsa_queue_load_write_index_relaxed(handle);
	queue->fence.index = queue->mark;
	queue->epoch = made->card->time->estimate.epoch;
	queue->doorbell = handle->doorbell;
	queue->handle = handle;
	return true;
}

static void watch(hsa_agent_t agent, hsa_queue_t *handle, uint32_t type, const void *caller)
{
	struct sg_hsa_watched made = {.agent = agent,
	                              .card = sg_hsa_card(agent),
	                              .has_many_writers = type != HSA_QUEUE_TYPE_SINGLE};

	if (!made.card)
		return;

	/* HIP turns profiling on by itself. */
	made.is_from_hip = sg_hip_contains(caller);
	made.is_profiling = real_hsa_amd_profiling_get_dispatch_time && sg_hsa_may_touch_queues() &&
	                    (made.is_from_hip || real_hsa_amd_profiling_set_profiler_enabled(
							 handle, 1) == HSA_STATUS_SUCCESS);
	sg_library_pin(&sg_libhsa);
	sg_hsa_probe_start();
	if (!add_queue(handle, &made))
		sg_busy_time_give_up(made.card);
	sg_hsa_follow_gate();
	sg_hsa_charge_context(made.card);
}

hsa_status_t on_hsa_queue_create(hsa_agent_t agent, uint32_t size, uint32_t type, void *callback,
                                 void *data, uint32_t private_size, uint32_t group_size,
                                 hsa_queue_t **queue)
{
	hsa_status_t status = real_hsa_queue_create(agent, size, type, callback, data, private_size,
	                                            group_size, queue);

	if (status == HSA_STATUS_SUCCESS)
		watch(agent, *queue, type, __builtin_return_address(0));
	return status;
}

hsa_status_t on_hsa_amd_counted_queue_acquire(hsa_agent_t agent, uint32_t type, uint32_t priority,
                                              void *callback, void *data, uint64_t flags,
                                              hsa_queue_t **queue)
{
	hsa_status_t status = real_hsa_amd_counted_queue_acquire(agent, type, priority, callback,
	                                                         data, flags, queue);

	if (status == HSA_STATUS_SUCCESS)
		watch(agent, *queue, type, __builtin_return_address(0));
	return status;
}

/* A queue from a request of a later version is reported as unknown when its doorbell rings. */
hsa_status_t on_hsa_amd_queue_create(hsa_agent_t agent, struct sg_hsa_queue_request *requests,
                                     uint32_t count)
{
	hsa_status_t status = real_hsa_amd_queue_create(agent, requests, count);

	for (uint32_t i = 0; status == HSA_STATUS_SUCCESS && i < count &&
	                     requests[i].version == SG_HSA_QUEUE_REQUEST_VERSION;
	     i++)
		if (requests[i].engine == SG_HSA_COMPUTE_ENGINE && requests[i].queue)
			watch(agent, requests[i].queue, requests[i].type,
			      __builtin_return_address(0));
	return status;
}

/* The entry keeps its signals for its next queue, as a shared ring may still point to them. */
static void remove_queue(const hsa_queue_t *handle)
{
	SG_LOCKED(&sg_hsa_lock);

	SG_EACH_QUEUE(queue)
		if (queue->handle == handle) {
			sg_hsa_stamps_poll(queue, UINT64_MAX, false);
			queue->handle = NULL;
			queue->doorbell = 0;
			return;
		}
}

hsa_status_t on_hsa_queue_destroy(hsa_queue_t *handle)
{
	remove_queue(handle);
	return real_hsa_queue_destroy(handle);
}

hsa_status_t on_hsa_amd_counted_queue_release(hsa_queue_t *handle)
{
	remove_queue(handle);
	return real_hsa_amd_counted_queue_release(handle);
}

void sg_hsa_forget_queues(void)
{
	SG_LOCKED(&sg_hsa_lock);

	for (struct sg_hsa_watched *queue = sg_hsa_queues; queue; queue = queue->next) {
		queue->handle = NULL;
		queue->doorbell = 0;
		queue->fence = (struct sg_hsa_fence){0};
		queue->stamps = (struct sg_hsa_stamps){0};
	}
}
