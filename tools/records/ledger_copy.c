#include "records/ledger_copy.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "core/base/system.h"
#include "records/workers.h"

#define TERMINATE(array) ((array)[sizeof(array) - 1] = '\0')

void sg_ledger_terminate_texts(struct sg_ledger *ledger)
{
	struct sg_ledger_identity *identity = &ledger->identity;
	struct sg_control *control = sg_ledger_control(ledger);

	TERMINATE(identity->job), TERMINATE(identity->parent), TERMINATE(identity->host);
	TERMINATE(identity->slot), TERMINATE(identity->user), TERMINATE(identity->group);
	TERMINATE(identity->assigned_by), TERMINATE(identity->boot_id), TERMINATE(identity->name);
	TERMINATE(ledger->first_message);
	if (control)
		TERMINATE(control->origin.scheduler), TERMINATE(control->origin.short_id);
	for (uint32_t i = 0; i < identity->gpu_capacity; i++) {
		struct sg_ledger_gpu *gpu = &ledger->gpus[i];

		TERMINATE(gpu->id), TERMINATE(gpu->pci), TERMINATE(gpu->uuid);
		TERMINATE(gpu->model);
	}
}

const char *sg_ledger_first_message(const struct sg_ledger *ledger)
{
	return ledger->message_state == SG_MESSAGE_WRITTEN ? ledger->first_message : NULL;
}

/* An earlier release may have written a message's end there, which reads as a GPU out of range. */
bool sg_ledger_last_refusal(const struct sg_ledger *ledger, union sg_refusal *refusal)
{
	refusal->word = ledger->last_refusal;
	return ledger->refused_allocations && refusal->cause &&
	       refusal->gpu < ledger->identity.gpu_capacity;
}

/* Entries are claimed in order. So a huge file with nothing in it costs nothing. */
static uint32_t count_entries(int fd, uint32_t capacity)
{
	uint32_t count = 0;
	uint64_t key;

	while (count < capacity &&
	       pread(fd, &key, sizeof key, (off_t)sg_ledger_gpus_end(count)) == sizeof key && key)
		count++;
	return count;
}

static struct sg_ledger *read_entries(int fd, const struct sg_ledger *head)
{
	uint32_t count = count_entries(fd, head->identity.gpu_capacity);
	struct sg_ledger *ledger = malloc(sg_ledger_size(head->version, count));
	size_t size = count * sizeof *ledger->gpus;

	if (!ledger)
		return NULL;
	memcpy(ledger, head, sizeof *head);
	ledger->identity.gpu_capacity = count;

	struct sg_control *control = sg_ledger_control(ledger);

	if (pread(fd, ledger->gpus, size, (off_t)sg_ledger_gpus_end(0)) == (ssize_t)size &&
	    (!control || pread(fd, control, sg_control_size(count),
	                       (off_t)sg_ledger_gpus_end(head->identity.gpu_capacity)) ==
	                         (ssize_t)sg_control_size(count)))
		return ledger;
	free(ledger);
	errno = EINVAL;
	return NULL;
}

static void drop_dead_processes(int fd, struct sg_ledger *ledger)
{
	for (int record = 0; record < (int)sg_min(ledger->record_count, SG_MAX_RECORDS); record++)
		if (sg_ledger_holds_memory(ledger, record) &&
		    !sg_ledger_is_locked(fd, SG_LOCK_FIRST_RECORD + record))
			sg_ledger_empty_record(ledger, record);
}

static bool has_processes(int fd, const struct sg_ledger *head, uid_t owner)
{
	return sg_ledger_has_live_first_process(head) || sg_ledger_is_locked(fd, SG_LOCK_MEMBER) ||
	       (head->identity.lifetime == SG_WHILE_RUNNING && sg_has_worker(head, owner));
}

bool sg_ledger_read(const char *path, struct sg_ledger_copy *copy, struct sg_error *error)
{
	struct stat status;
	struct sg_ledger head, *ledger;
	SG_AUTO_CLOSE int fd = sg_ledger_open(path, O_RDONLY, &status);

	if (fd < 0)
		return SG_FAIL(error, "%s", sg_ledger_open_failure());
	if (!sg_ledger_read_head(fd, &status, path, &head, error))
		return false;

	bool is_over = head.stage == SG_STAGE_CLOSED || head.identity.lifetime == SG_RELEASED;
	bool is_active = !is_over && has_processes(fd, &head, status.st_uid);
	bool has_ended = is_over || !(is_active || sg_ledger_is_held(&head));
	bool is_watched = sg_ledger_is_locked(fd, SG_LOCK_WATCHER);

	/* The job may have ended since the first reading, and its last figures count. */
	if (has_ended && !sg_ledger_read_head(fd, &status, path, &head, error))
		return false;
	if (!(ledger = read_entries(fd, &head)))
		return SG_FAIL(error, "%s", sg_ledger_open_failure());

	uint64_t active_ns = ledger->last_seen_ns;

	if (!has_ended || is_watched)
		sg_ledger_touch(ledger);
	drop_dead_processes(fd, ledger);
	sg_ledger_sum_up_parking(ledger);
	sg_ledger_terminate_texts(ledger);
	*copy = (struct sg_ledger_copy){ledger,    status.st_uid, status.st_gid,
	                                has_ended, is_active,     active_ns};
	return true;
}

/* Writes one field of a copy back to its file. */
#define SAVE(fd, ledger, field)                                              \
	(pwrite(fd, (const void *)&(ledger)->field, sizeof((ledger)->field), \
	        offsetof(struct sg_ledger, field)) == sizeof((ledger)->field))

static bool set_stage(int fd, uint32_t stage, struct sg_error *error)
{
	return (fd >= 0 && SAVE(fd, &(struct sg_ledger){.stage = stage}, stage)) ||
	       SG_FAIL(error, "%s", sg_ledger_open_failure());
}

/* The scheduler counts whole seconds, and within the last one our own time is the finer. */
static uint64_t refine_end(const struct sg_ledger *ledger, uint64_t end_seconds)
{
	uint64_t end_ns = sg_times(end_seconds, SG_SECOND), seen_ns = ledger->last_seen_ns;

	if (!end_seconds)
		return seen_ns;
	return sg_min(sg_max(end_ns, sg_min(seen_ns, end_ns + SG_SECOND - SG_MS)),
	              sg_ledger_now_ns(&ledger->identity));
}

bool sg_ledger_release(const char *path, struct sg_ledger_copy *copy, uint64_t end_seconds)
{
	struct sg_ledger *ledger = copy->ledger;
	SG_AUTO_CLOSE int fd = sg_ledger_open_same(path, ledger, copy->owner);

	ledger->last_seen_ns = refine_end(ledger, end_seconds);
	ledger->identity.lifetime = SG_RELEASED;
	copy->has_ended = true;
	return fd >= 0 && SAVE(fd, ledger, first_message) && SAVE(fd, ledger, message_state) &&
	       SAVE(fd, ledger, is_degraded) && SAVE(fd, ledger, identity.lifetime) &&
	       SAVE(fd, ledger, last_seen_ns);
}

bool sg_ledger_close(const char *path, struct sg_ledger_copy *copy, struct sg_error *error)
{
	struct sg_ledger_copy again;

	if (copy->ledger->stage == SG_STAGE_CLOSED)
		return true;

	SG_AUTO_CLOSE int fd = sg_ledger_open_same(path, copy->ledger, copy->owner);

	if (!set_stage(fd, SG_STAGE_CLOSING, error))
		return false;
	atomic_thread_fence(memory_order_seq_cst);
	if (!sg_ledger_read(path, &again, error))
		return false;
	free(copy->ledger);
	*copy = again;
	return set_stage(fd, copy->has_ended ? SG_STAGE_CLOSED : SG_STAGE_OPEN, error);
}
