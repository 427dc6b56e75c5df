#include "job/memory/parking.h"

#include "core/base/ram.h"
#include "hook/files_thread.h"
#include "hook/thread.h"
#include "job/calls.h"
#include "job/job.h"
#include "job/memory/card_lock.h"
#include "job/memory/process_memory.h"
#include "job/memory/room.h"

/* Work may be waiting for a call that is barred. */
#define LONGEST_DRAIN_NS (10 * SG_SECOND)
#define RETRY_AFTER_NS (5 * SG_SECOND)
#define REVIEW_EVERY_NS SG_SECOND
#define SPARE_RAM_BYTES (128 * SG_MIB)

/* The kernel driver holds some memory for a process that no charge has seen. */
#define MOST_UNSEEN_BYTES (1024 * SG_MIB)

const struct sg_parking_driver *_Atomic sg_parking_driver;

static void forget_in_child(void);

static struct sg_mutex lock = SG_MUTEX(forget_in_child);
static struct parking {
	bool is_parked, had_work, lacks_ram;
	uint64_t barred_ns; /* since when it drains, or 0 */
	uint64_t weighed_ns, failed_ns;
	enum sg_parking failure;
} own;

/* A child cannot use its parent's CUDA, and must get libcuda's own error for that. */
static void forget_in_child(void)
{
	own = (struct parking){0};
	sg_calls_bar(false);
}

bool sg_parking_is_allowed(void)
{
	return sg_job()->policy.park_after_seconds.is_set && sg_job_enforces();
}

uint64_t sg_parking_charged_bytes(const struct sg_card *card)
{
	const struct sg_process_memory *memory = card->memory;

	return memory && memory->end > memory->jobs
	               ? (uint64_t)*memory->end[-1].own.counter * SG_PAGE_BYTES
	               : 0;
}

/* ---- Whether it can be parked ---- */

/* That of the job's other processes whose memory is in that state. */
static uint64_t others_bytes(const struct sg_membership *member, enum sg_parking state)
{
	uint64_t pages = 0;

	for (int record = 0; record < (int)sg_min(member->ledger->record_count, SG_MAX_RECORDS);
	     record++)
		if (record != member->place.record && member->control->parking[record] == state)
			for (uint32_t i = 0; i < member->identity.gpu_capacity; i++)
				pages += member->ledger->gpus[i].memory.pages[record];
	return pages * SG_PAGE_BYTES;
}

/* A scheduler may hold a job to its RAM with no cgroup, or with one that a container hides. */
static void weigh(void *unused)
{
	uint64_t bytes = SPARE_RAM_BYTES, left_bytes = sg_ram_available(""), moving_bytes = 0;

	(void)unused;
	SG_EACH_CARD(card)
		bytes += sg_parking_charged_bytes(card);
	SG_EACH_LEDGER(i) {
		const struct sg_membership *member = sg_recorder_membership(i);
		uint64_t given_bytes = member->control->ram_bytes ?: UINT64_MAX;
		uint64_t used_bytes = sg_ram_resident() + others_bytes(member, SG_PARKED);

		left_bytes = sg_min(left_bytes, given_bytes - sg_min(given_bytes, used_bytes));
		moving_bytes = sg_max(moving_bytes, others_bytes(member, SG_MOVING));
	}
	own.lacks_ram = bytes + moving_bytes > left_bytes;
	own.weighed_ns = sg_monotonic_ns();
}

static enum sg_parking find_obstacle(void)
{
	uint64_t now_ns = sg_monotonic_ns(), unused;

	if (!sg_parking_is_allowed())
		return SG_PARKING_OFF;
	SG_EACH_CARD(card)
		if (sg_process_memory_has_context(card)) /* of an API other than CUDA */
			return SG_PARK_NOT_CUDA;
	if (!sg_parking_driver)
		return SG_PARK_NOT_CUDA;

	enum sg_parking obstacle = sg_parking_driver->obstacle();

	if (obstacle != SG_PARKABLE)
		return obstacle;
	if (own.failure == SG_PARK_REFUSED ||
	    (own.failure && now_ns < own.failed_ns + RETRY_AFTER_NS))
		return own.failure;
	if (now_ns > own.weighed_ns + REVIEW_EVERY_NS) {
		SG_EACH_CARD(card)
			if (sg_parking_charged_bytes(card) && !sg_room_free_bytes(card, &unused))
				return SG_PARK_NO_NVML;
		sg_files_thread_call(weigh, NULL);
	}
	return own.lacks_ram ? SG_PARK_NO_RAM : SG_PARKABLE;
}

enum sg_parking sg_parking_review(void)
{
	SG_LOCKED(&lock);
	enum sg_parking state = own.is_parked ? SG_PARKED : find_obstacle();

	sg_recorder_note_parking(state);
	return state;
}

bool sg_parking_was_active(void)
{
	bool was_active = sg_calls_were_made() || own.had_work;

	own.had_work =
		was_active && !own.is_parked && sg_parking_driver && sg_parking_driver->has_work();
	return was_active;
}

/* ---- Moving ---- */

void sg_parking_give_up(void)
{
	own.barred_ns = 0;
	sg_calls_bar(own.is_parked);
}

/*
 * `parked_bytes` comes in as what was free before the move. A neighbour may have freed some too,
 * and to ask for more than was free afterwards could be to wait for ever.
 */
static void measure_parked(struct sg_card *card)
{
	uint64_t charged_bytes = sg_parking_charged_bytes(card), free_bytes = 0;

	if (!charged_bytes || !sg_room_free_bytes(card, &free_bytes)) {
		card->room.parked_bytes = charged_bytes;
		return;
	}

	uint64_t freed_bytes = free_bytes - sg_min(free_bytes, card->room.parked_bytes);
	uint64_t bytes =
		sg_max(charged_bytes, sg_min(freed_bytes, charged_bytes + MOST_UNSEEN_BYTES));

	card->room.parked_bytes = sg_min(bytes, sg_max(free_bytes, SG_ROOM_HEADROOM_BYTES + 1) -
	                                                SG_ROOM_HEADROOM_BYTES);
}

/* Needs the cards' locks. */
static enum sg_parking move_out(void)
{
	SG_EACH_CARD(card)
		if (sg_parking_charged_bytes(card) &&
		    (!sg_room_free_bytes(card, &card->room.parked_bytes) ||
		     card->room.parked_bytes < SG_ROOM_HEADROOM_BYTES / 4))
			return SG_PARK_CARD_FULL;

	/* The job's processes may all move at once, so each counts those that began before it. */
	sg_recorder_note_parking(SG_MOVING);
	sg_files_thread_call(weigh, NULL);

	enum sg_parking state = own.lacks_ram ? SG_PARK_NO_RAM : sg_parking_driver->park();

	SG_EACH_CARD(card)
		measure_parked(card);
	return state;
}

static void fail(enum sg_parking obstacle)
{
	own.failure = obstacle;
	own.failed_ns = sg_monotonic_ns();
	sg_parking_give_up();
}

void sg_parking_step(void)
{
	uint64_t now_ns = sg_monotonic_ns();

	own.barred_ns = own.barred_ns ?: now_ns;
	sg_calls_bar(true);
	if (sg_calls_any_inside() || sg_parking_driver->has_work()) {
		if (now_ns > own.barred_ns + LONGEST_DRAIN_NS)
			fail(SG_PARK_BUSY);
		return;
	}

	/* The last call may have made an obstacle. */
	if (sg_parking_review() != SG_PARKABLE) {
		sg_parking_give_up();
	} else if (sg_card_try_lock(NULL)) {
		enum sg_parking state = move_out();

		sg_card_unlock();
		own.is_parked = state == SG_PARKED;
		own.barred_ns = 0;
		if (!own.is_parked)
			fail(state);
		sg_recorder_note_parking(state);
	}
}

void sg_parking_restore(void)
{
	sg_recorder_note_parking(SG_PARKED);
	if (!sg_parking_driver->restore()) {
		sg_recorder_degrade(
			"the driver could not bring this process's parked GPU memory back, so "
			"its CUDA calls fail from now on");
		own.failure = SG_PARK_REFUSED;
	}
	own.is_parked = false;
	sg_calls_bar(false);
	sg_recorder_note_parking(SG_PARKABLE);
}
