#include "api/opencl/timing.h"

#include <stdlib.h>

#include "core/base/hash.h"
#include "core/base/system.h"
#include "hook/thread.h"
#include "job/time/card_time.h"
#include "job/time/gate.h"
#include "job/time/time_share.h"

/*
 * The ledger accepts only time from the last second. So the start of a command that runs for longer
 * than this is charged before the command ends.
 */
#define LONG_COMMAND_NS (500 * SG_MS)

/*
 * A shared card runs each process for about 2 ms at a time, and a command shows as running while it
 * waits for that. So after a short command, the next is not charged as running until it has shown
 * so for longer than such a wait could last.
 */
#define SHORT_COMMAND_NS (2 * SG_MS)
#define LONGEST_SLICES_NS (50 * SG_MS)

struct command {
	cl_event event;
	struct sg_card *card; /* the queue's handle may be another queue's by the time it is read */
	uint64_t enqueued_ns;
	unsigned slot;
	bool starts_when_ready;
	uint64_t waiting_ns, running_ns, charged_ns; /* last seen waiting, first seen running */
	struct command *prev, *next;
};

/* Never freed, since an event outlives its queue and must still hide its times. */
struct queue {
	cl_command_queue handle;
	struct sg_card *card;
	bool is_in_order, is_being_collected;
	struct sg_cl_requested_properties requested;
	int64_t offset_ns; /* from the device's clock to ours */
	int64_t last_end;  /* on the device's clock */
	bool last_was_short;
	struct command *commands;
	struct queue *next_with_commands;
	uint64_t enqueued_count, mark;
	_Atomic uint64_t ended_count;
	bool has_commands;
	UT_hash_handle hh;
};

static void forget_in_child(void);

/* Never held during a call to OpenCL, whose callbacks may call us with its own locks held. */
static struct sg_mutex lock = SG_MUTEX(forget_in_child);
static struct queue *queues, *with_commands;

/* How long the latest command with each slot took, or 0. */
static _Atomic uint64_t lengths_ns[1 << SG_KERNEL_SLOT_BITS];

static void forget_in_child(void)
{
	queues = with_commands = NULL;
}

static struct queue *find(cl_command_queue handle)
{
	struct queue *queue;

	HASH_FIND_PTR(queues, &handle, queue);
	return queue;
}

static bool store(cl_command_queue handle, struct sg_card *card, bool is_in_order,
                  const struct sg_cl_requested_properties *requested)
{
	SG_LOCKED(&lock);
	struct queue *queue = find(handle);

	if (!queue && card && (queue = calloc(1, sizeof *queue))) {
		queue->handle = handle;
		HASH_ADD_PTR(queues, handle, queue);
		if (!SG_HASH_ADDED(queue)) {
			free(queue);
			return false;
		}
	}
	if (queue) {
		queue->card = card;
		queue->is_in_order = is_in_order;
		queue->requested = *requested;
	}
	return queue != NULL;
}

static bool sample(void)
{
	const struct queue *queue;
	bool is_pending = sg_cl_collect();

	SG_LOCKED(&lock);
	for (queue = queues; queue; queue = queue->hh.next)
		if (queue->card && queue->ended_count < queue->enqueued_count)
			is_pending = queue->card->time->found.has_events = true;
	return is_pending;
}

static bool ask(struct sg_card *card, enum sg_question question)
{
	bool result = false;

	if (question != SG_SET_MARK)
		sg_cl_collect();

	SG_LOCKED(&lock);
	for (struct queue *queue = queues; queue; queue = queue->hh.next) {
		if (queue->card == card && question == SG_SET_MARK)
			queue->mark = queue->enqueued_count;
		else if (queue->card == card)
			result |= queue->ended_count <
			          (question == SG_IS_BUSY ? queue->enqueued_count : queue->mark);
	}
	return result;
}

void sg_cl_queue_add(cl_command_queue queue, struct sg_card *card, bool is_in_order,
                     const struct sg_cl_requested_properties *requested)
{
	static struct sg_probe probe = {.sample = sample, .ask = ask};

	if (card)
		sg_probe_add(&probe);
	if (!store(queue, card, is_in_order, requested) && card)
		sg_busy_time_give_up(card);
}

bool sg_cl_queue_requested_properties(cl_command_queue handle,
                                      struct sg_cl_requested_properties *requested)
{
	SG_LOCKED(&lock);
	const struct queue *queue = find(handle);

	if (!queue || !queue->requested.hides_profiling)
		return false;
	*requested = queue->requested;
	return true;
}

struct sg_card *sg_cl_queue_card(void *handle)
{
	SG_LOCKED(&lock);
	const struct queue *queue = find(handle);

	return queue ? queue->card : NULL;
}

struct sg_card *sg_cl_target(void *queue)
{
	struct sg_card *card = sg_cl_queue_card(queue);

	/* Commands that were enqueued while the gate was open have not been flushed yet. */
	if (card && sg_gate_is_closed & SG_GATE_REGULATED)
		real_clFlush(queue);
	return card;
}

static void list_for_collection(struct queue *queue)
{
	if (!queue->has_commands && !queue->is_being_collected && queue->commands) {
		queue->has_commands = true;
		LL_PREPEND2(with_commands, queue, next_with_commands);
	}
}

static bool append(cl_command_queue handle, struct command *command)
{
	SG_LOCKED(&lock);
	struct queue *queue = find(handle);

	if (!queue || !queue->card)
		return false;

	struct sg_time_share *share = queue->card->time->share;

	if (share && share->admission != SG_UNREGULATED)
		sg_pace_expect(&share->pace, lengths_ns[command->slot]);
	command->card = queue->card;
	DL_APPEND(queue->commands, command);
	queue->enqueued_count++;
	list_for_collection(queue);
	return true;
}

void sg_cl_time_command(cl_command_queue queue, cl_event event, uint64_t enqueued_ns, unsigned slot,
                        bool starts_when_ready)
{
	struct command *command = malloc(sizeof *command);

	if (command)
		*command = (struct command){event, .enqueued_ns = enqueued_ns, slot,
		                            starts_when_ready, .waiting_ns = enqueued_ns};
	/* The gate will wait for this command, and a driver may not start it until a flush. */
	if (queue && sg_gate_is_closed & SG_GATE_REGULATED)
		real_clFlush(queue);
	if (command && append(queue, command))
		return;
	free(command);
	real_clReleaseEvent(event);
}

/* ---- Collecting ---- */

static bool ask_time(cl_event event, cl_uint question, int64_t *ns)
{
	return real_clGetEventProfilingInfo(event, question, sizeof *ns, ns, NULL) == CL_SUCCESS;
}

static void charge_finished(struct queue *queue, const struct command *command)
{
	struct sg_card *card = command->card;
	int64_t queued, start, end;

	if (!ask_time(command->event, CL_PROFILING_COMMAND_QUEUED, &queued) ||
	    !ask_time(command->event, CL_PROFILING_COMMAND_START, &start) ||
	    !ask_time(command->event, CL_PROFILING_COMMAND_END, &end) || start <= 0 || end < start)
		return;

	int64_t ready = queued > queue->last_end ? queued : queue->last_end;

	if (command->starts_when_ready && ready > 0 && ready < start)
		start = ready;
	queue->last_end = end;

	uint64_t length_ns = (uint64_t)(end - start), now_ns = sg_monotonic_ns();

	queue->last_was_short = length_ns < SHORT_COMMAND_NS;
	lengths_ns[command->slot] = sg_max(length_ns, 1);
	sg_estimate_note_end(&card->time->estimate, length_ns, now_ns);

	/*
	 * The command was queued after we called, and has ended by now, which bounds the offset
	 * between the clocks. The offset changes only when it is out of those bounds, so that
	 * commands that follow each other on the device do so on our clock too.
	 */
	int64_t least = (int64_t)command->enqueued_ns - (queued > 0 ? queued : start);
	int64_t most = (int64_t)now_ns - end;

	if (!queue->offset_ns || queue->offset_ns < least)
		queue->offset_ns = least;
	if (queue->offset_ns > most)
		queue->offset_ns = most;
	sg_busy_time_charge_events(card, (uint64_t)(start + queue->offset_ns),
	                           (uint64_t)(end + queue->offset_ns));
}

/*
 * Charges a command before it ends, so that a kill loses nothing. It is charged again when it ends,
 * and the ledger counts the overlap once.
 */
static void charge_running(const struct queue *queue, struct command *command, uint64_t now_ns)
{
	struct sg_card *card = command->card;

	if (!command->running_ns)
		command->running_ns = command->charged_ns = now_ns;
	if (card->time->contention.competitors_ppm && queue->last_was_short &&
	    now_ns - command->running_ns < LONGEST_SLICES_NS)
		return;
	if (now_ns - command->running_ns > LONG_COMMAND_NS && command->waiting_ns) {
		sg_busy_time_charge_events(card, command->waiting_ns / 2 + command->running_ns / 2,
		                           command->running_ns);
		command->waiting_ns = 0;
	}
	sg_busy_time_charge_events(card, command->charged_ns, now_ns);
	command->charged_ns = now_ns;
}

/* Returns the commands that have not ended. */
static struct command *collect_commands(struct queue *queue, struct command *commands)
{
	uint64_t now_ns = sg_monotonic_ns();
	struct command *command, *next;

	DL_FOREACH_SAFE(commands, command, next) {
		cl_int status = -1;

		real_clGetEventInfo(command->event, CL_EVENT_COMMAND_EXECUTION_STATUS,
		                    sizeof status, &status, NULL);
		if (status == CL_RUNNING)
			charge_running(queue, command, now_ns);
		if (status > CL_RUNNING)
			command->waiting_ns = now_ns;
		if (status > CL_COMPLETE && queue->is_in_order)
			break;
		if (status > CL_COMPLETE)
			continue;
		if (status == CL_COMPLETE)
			charge_finished(queue, command);
		real_clReleaseEvent(command->event);
		queue->ended_count++;
		DL_DELETE(commands, command);
		free(command);
	}
	if (commands && commands->next && queue->is_in_order)
		commands->next->waiting_ns = now_ns;
	return commands;
}

bool sg_cl_collect(void)
{
	struct queue *batch, *queue, *next;
	bool is_pending = false;

	sg_mutex_lock(&lock);
	batch = with_commands;
	with_commands = NULL;
	LL_FOREACH_SAFE2(batch, queue, next, next_with_commands) {
		struct command *commands = queue->commands;

		queue->commands = NULL;
		queue->has_commands = false;
		queue->is_being_collected = true;
		sg_mutex_unlock(&lock);

		commands = collect_commands(queue, commands);

		sg_mutex_lock(&lock);
		DL_CONCAT(commands, queue->commands);
		queue->commands = commands;
		queue->is_being_collected = false;
		list_for_collection(queue);
		is_pending = true;
	}
	sg_mutex_unlock(&lock);
	return is_pending;
}
