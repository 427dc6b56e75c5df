/*
 * Charges OpenCL work from its events' profiling times. Events are polled, because completion
 * callbacks come late on some drivers and never on others.
 */
#pragma once

#include "api/opencl/loader.h"
#include "job/recorder.h"

/* How the program asked for a queue, where that differs from how we made it. */
struct sg_cl_requested_properties {
	bool hides_profiling;
	cl_ulong properties[32]; /* with their terminator */
	size_t property_count;
};

/*
 * Call it for every new queue, which may have the address of a released one. A queue with no card
 * is not timed.
 */
void sg_cl_queue_add(cl_command_queue queue, struct sg_card *card, bool is_in_order,
                     const struct sg_cl_requested_properties *requested);

/* False if the queue is as the program asked. */
bool sg_cl_queue_requested_properties(cl_command_queue queue,
                                      struct sg_cl_requested_properties *requested);

/* Both give the queue's card, or NULL if it is not timed. The second is for the gate. */
struct sg_card *sg_cl_queue_card(void *queue);
struct sg_card *sg_cl_target(void *queue);

/*
 * Charges a command as it runs and ends, and takes over one reference to its event. Commands with
 * the same sg_kernel_slot are expected to take about as long. With `starts_when_ready`, it is
 * charged from the moment that nothing was ahead of it in its queue.
 */
void sg_cl_time_command(cl_command_queue queue, cl_event event, uint64_t enqueued_ns, unsigned slot,
                        bool starts_when_ready);

/* Charges what has finished or is running. Returns whether any work is pending. */
bool sg_cl_collect(void);
