#include "job/recorder.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "core/base/system.h"
#include "core/state/status_file.h"
#include "hook/files_thread.h"
#include "hook/thread.h"
#include "job/job.h"
#include "job/message.h"

#define CHECK_EVERY_NS (500 * SG_US)

static void forget_in_child(void);

static struct sg_mutex lock = SG_MUTEX(forget_in_child);
static struct sg_membership members[SG_MAX_NESTING];
static atomic_bool is_open;

/* A child keeps the mappings, but needs locks of its own. */
static void forget_in_child(void)
{
	is_open = false;
	SG_EACH_LEDGER(i)
		sg_ledger_leave_to_parent(&members[i].place);
}

static void print_once(const char *text)
{
	if (sg_job_enforces() && sg_message_is_new(text))
		sg_message_print(text);
}

static void check_now(void)
{
	SG_EACH_LEDGER(i)
		sg_ledger_recover(&members[i], i);
}

static struct sg_ledger *map_run(const struct sg_marker *job, int depth, struct sg_error *error)
{
	struct sg_ledger *ledger = sg_ledger_map(job->ledgers[depth], error);

	if (!ledger || !job->runs[depth] || ledger->identity.run == job->runs[depth])
		return ledger;
	sg_ledger_unmap(ledger);
	sg_error_set(error, "its job has ended, and %s is a later job's", job->ledgers[depth]);
	return NULL;
}

static void join(const struct sg_marker *job, int depth)
{
	struct sg_membership *member = &members[depth];
	const char *path = job->ledgers[depth];
	struct sg_ledger *ledger;
	struct sg_error error;

	if (!member->ledger && (ledger = map_run(job, depth, &error)) &&
	    ((member->control =
	              sg_ledger_control(ledger)
	                      ?: calloc(1, sg_control_size(ledger->identity.gpu_capacity))) ||
	     SG_NO_MEMORY(&error))) {
		member->version = ledger->version;
		member->identity = ledger->identity;
		member->place = SG_NO_PLACE;
		member->ledger = ledger;
	}
	if (member->ledger) {
		sg_ledger_recover(member, depth);
		member->place =
			member->is_lost ? SG_NO_PLACE : sg_ledger_join(path, member->ledger);
		sg_ledger_touch(member->ledger);
		if (!member->is_lost && sg_status_file_take_heartbeat(member->ledger))
			sg_status_file_post(path, member->ledger, SG_UNKNOWN, true);
	} else if (job->slot.gpus.count) {
		sg_error_prefix(&error, "this process's GPU use is not recorded: ");
		print_once(error.text);
	}
}

static void open_now(void)
{
	const struct sg_marker *job = sg_job();
	int saved = errno;
	SG_LOCKED(&lock);

	if (is_open)
		return;
	if (job->is_unreadable && sg_message_is_new(SG_MARKER_VARIABLE))
		sg_message_print(SG_MARKER_VARIABLE " is damaged or from a newer slotgpu, so this "
		                                    "process is neither confined nor recorded");
	if (job->note[0])
		print_once(job->note);
	for (int i = 0; i < job->ledger_count; i++)
		join(job, i);
	is_open = true;
	errno = saved;
}

void sg_recorder_open(void)
{
	if (!is_open)
		open_now();
}

const struct sg_membership *sg_recorder_membership(int depth)
{
	return &members[depth];
}

struct sg_ledger_gpu *sg_recorder_entry(struct sg_card *card, int depth)
{
	struct sg_ledger *ledger = members[depth].ledger;

	if (ledger && !card->entries[depth]) {
		check_now();
		card->entries[depth] = sg_ledger_gpu(ledger, &card->gpu, 0);
		if (!card->entries[depth])
			ledger->is_degraded = true;
		else
			sg_process_keep(sg_recorder_activity(card, depth)->profile.processes,
			                SG_PROFILE_PROCESSES, sg_process_self());
	}
	return card->entries[depth];
}

struct sg_activity *sg_recorder_activity(const struct sg_card *card, int depth)
{
	return &members[depth].control->gpus[card->entries[depth] - members[depth].ledger->gpus];
}

void sg_recorder_check(uint64_t now_ns)
{
	static _Atomic uint64_t checked_ns;

	if (now_ns - checked_ns < CHECK_EVERY_NS)
		return;
	check_now();
	checked_ns = now_ns;
}

static void report_deletion(int depth)
{
	const char *path = sg_job()->ledgers[depth];

	if (members[depth].ledger->stage == SG_STAGE_OPEN && access(path, F_OK) != 0 &&
	    errno == ENOENT && sg_message_is_new(path))
		sg_recorder_degrade(
			"%.300s was deleted, so processes that start now are not recorded, "
			"and a memory cap holds for each of them alone",
			path);
}

static void post_heartbeat(void *depth)
{
	sg_status_file_post(sg_job()->ledgers[*(int *)depth], members[*(int *)depth].ledger,
	                    SG_UNKNOWN, true);
}

void sg_recorder_post(void)
{
	SG_EACH_LEDGER(i)
		if (!members[i].is_lost && sg_status_file_take_heartbeat(members[i].ledger)) {
			sg_files_thread_call(post_heartbeat, &i);
			report_deletion(i);
		}
}

void sg_recorder_reap(void)
{
	int saved = errno;

	check_now();
	SG_EACH_LEDGER(i)
		if (!members[i].is_lost)
			sg_ledger_reap(sg_job()->ledgers[i], members[i].ledger,
			               members[i].place.record);
	errno = saved;
}

void sg_recorder_leave(void)
{
	const struct sg_marker *job = sg_job();
	struct sg_error unused;

	check_now();
	for (int i = 0; i < job->ledger_count; i++) {
		struct sg_ledger *ledger = members[i].ledger ?: map_run(job, i, &unused);

		if (ledger)
			sg_ledger_touch(ledger);
		if (members[i].ledger && !members[i].is_lost) {
			report_deletion(i);
			sg_status_file_post(job->ledgers[i], ledger,
			                    is_open ? members[i].place.record : SG_UNKNOWN, false);
		}
	}
}

void sg_recorder_count_catch(void)
{
	sg_recorder_open();
	check_now();
	SG_EACH_LEDGER(i)
		members[i].ledger->guarded_calls++;
}

void sg_recorder_note_unguarded_runtime(void)
{
	sg_recorder_open();
	check_now();
	SG_EACH_LEDGER(i)
		for (uint32_t gpu = 0; gpu < members[i].identity.gpu_capacity; gpu++)
			if (members[i].ledger->gpus[gpu].is_described)
				members[i].ledger->gpus[gpu].methods |= SG_UNGUARDED_RUNTIME;
}

void sg_recorder_note_parking(enum sg_parking state)
{
	sg_recorder_check(sg_monotonic_ns());
	SG_EACH_LEDGER(i) {
		int record = members[i].place.record;
		bool is_new = record != SG_UNKNOWN &&
		              atomic_exchange(&members[i].control->parking[record],
		                              (uint8_t)state) != state;

		if (is_new && !members[i].is_lost) {
			sg_files_thread_call(post_heartbeat, &i);
		} else if (state == SG_PARKED) {
			sg_ledger_touch(members[i].ledger);
			sg_ledger_sum_up_parking(members[i].ledger);
		}
	}
}

static void profile_refusal(struct sg_profile *profile, enum sg_refusal_cause cause,
                            uint64_t wanted_pages, uint64_t now_ns)
{
	atomic_fetch_add(cause == SG_AT_CAP ? &profile->cap_refusals : &profile->full_refusals, 1);
	atomic_compare_exchange_strong(&profile->first_refusal_ns, &(uint64_t){0}, now_ns);
	profile->last_refusal_ns = now_ns;
	profile->wanted_pages = wanted_pages;
}

void sg_recorder_count_refusal(struct sg_card *card, enum sg_refusal_cause cause, uint64_t pages,
                               uint64_t reserved_pages)
{
	check_now();
	SG_EACH_LEDGER(i) {
		struct sg_ledger *ledger = members[i].ledger;
		const struct sg_ledger_gpu *entry = card->entries[i];
		uint64_t sum =
			entry ? sg_memory_counters_sum(&entry->memory, ledger->record_count) : 0;
		uint64_t held_pages = sum - sg_min(sum, reserved_pages);

		sg_ledger_note_refusal(ledger, entry, cause, pages, held_pages);
		if (entry)
			profile_refusal(&sg_recorder_activity(card, i)->profile, cause,
			                held_pages + pages, sg_ledger_now_ns(&members[i].identity));
	}
}

void sg_recorder_say(const char *text)
{
	sg_recorder_open();
	check_now();
	SG_EACH_LEDGER(i)
		sg_ledger_note(members[i].ledger, text);
	print_once(text);
}

void sg_recorder_degrade(const char *format, ...)
{
	char text[SG_MESSAGE_SIZE];
	va_list args;

	va_start(args, format);
	vsnprintf(text, sizeof text, format, args);
	va_end(args);
	sg_recorder_say(text);
	SG_EACH_LEDGER(i)
		members[i].ledger->is_degraded = true;
}
