#include "core/state/ledger.h"

#include <errno.h>
#include <linux/futex.h>
#include <string.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#include "core/base/system.h"
#include "core/base/text.h"

#define MAGIC "slotgpu job"
#define MOST_GPUS 8192

size_t sg_ledger_size(uint32_t version, uint32_t gpu_capacity)
{
	return sg_ledger_gpus_end(gpu_capacity) + (version > 1 ? sg_control_size(gpu_capacity) : 0);
}

void sg_ledger_init(struct sg_ledger *ledger, uint32_t version,
                    const struct sg_ledger_identity *identity)
{
	SG_COPY(ledger->magic, MAGIC);
	ledger->version = version;
	ledger->identity = *identity;
	ledger->last_seen_ns = identity->start_ns;
}

bool sg_ledger_check(const struct sg_ledger *ledger, size_t size, struct sg_error *error)
{
	errno = EINVAL;
	if (size < offsetof(struct sg_ledger, identity) ||
	    memcmp(ledger->magic, MAGIC, sizeof MAGIC) != 0)
		return SG_FAIL(error, "it is not a ledger, or it is damaged");
	if (!ledger->version || ledger->version > SG_LEDGER_VERSION) {
		errno = ENOTSUP;
		return SG_FAIL(error, "it is version %u, and this slotgpu reads versions up to %d",
		               ledger->version, SG_LEDGER_VERSION);
	}
	if (size < sizeof *ledger || ledger->identity.gpu_capacity > MOST_GPUS ||
	    size != sg_ledger_size(ledger->version, ledger->identity.gpu_capacity))
		return SG_FAIL(error, "it is damaged: its size is wrong");
	return true;
}

/* A futex call, which here never waits, returns EFAULT where a load would raise SIGBUS. */
static bool is_backed(const void *word)
{
	return syscall(SYS_futex, word, FUTEX_WAIT_PRIVATE, UINT32_MAX, &(struct timespec){0}, NULL,
	               0) == 0 ||
	       errno != EFAULT;
}

bool sg_ledger_is_intact(const struct sg_ledger *ledger, uint32_t version,
                         const struct sg_ledger_identity *identity)
{
	const char *end = (const char *)ledger + sg_ledger_size(version, identity->gpu_capacity);

	return is_backed(end - sizeof(uint32_t)) &&
	       memcmp(ledger->magic, MAGIC, sizeof MAGIC) == 0 && ledger->version == version &&
	       ledger->identity.run == identity->run &&
	       ledger->identity.gpu_capacity == identity->gpu_capacity;
}

struct sg_control *sg_ledger_control(const struct sg_ledger *ledger)
{
	return ledger->version > 1
	               ? (struct sg_control *)&ledger->gpus[ledger->identity.gpu_capacity]
	               : NULL;
}

struct sg_limits sg_ledger_limits(const struct sg_ledger *ledger)
{
	const struct sg_control *control = sg_ledger_control(ledger);
	struct sg_limits limits = ledger->identity.limits;

	if (control)
		sg_limits_replace(&limits, &control->set);
	return limits;
}

void sg_ledger_sum_up_parking(struct sg_ledger *ledger)
{
	struct sg_control *control = sg_ledger_control(ledger);
	uint64_t now_ns = ledger->last_seen_ns;

	for (uint32_t i = 0; control && i < ledger->identity.gpu_capacity; i++) {
		struct sg_activity *activity = &control->gpus[i];
		uint64_t parked_pages = 0, obstacle = 0;

		for (uint32_t record = 0; record < sg_min(ledger->record_count, SG_MAX_RECORDS);
		     record++) {
			uint64_t pages = ledger->gpus[i].memory.pages[record];
			unsigned parking = control->parking[record];

			parked_pages += parking == SG_PARKED ? pages : 0;
			if (pages && parking >= SG_FIRST_OBSTACLE)
				obstacle = sg_max(obstacle, parking);
		}

		uint64_t summed_ns = SG_RAISE(&activity->summed_ns, now_ns);

		if (atomic_exchange(&activity->parked_pages, parked_pages) && parked_pages &&
		    summed_ns < now_ns)
			activity->parked_ns += now_ns - summed_ns;
		activity->obstacle = obstacle;
	}
}

uint64_t sg_ledger_gpu_key(const struct sg_gpu *gpu)
{
	return sg_hash(gpu->id) | 1;
}

static uint64_t cap_on(const struct sg_ledger *ledger, const struct sg_gpu *gpu)
{
	struct sg_limits limits = ledger->identity.limits;

	sg_limits_narrow(&limits, &gpu->part);
	return sg_limits_cap_bytes(&limits, gpu->memory_bytes);
}

void sg_ledger_name_gpu(struct sg_ledger_gpu *entry, const struct sg_gpu *gpu)
{
	entry->key = sg_ledger_gpu_key(gpu);
	SG_COPY(entry->id, gpu->id);
	SG_COPY(entry->pci, gpu->pci);
	SG_COPY(entry->uuid, gpu->uuid);
	SG_COPY(entry->model, gpu->model);
}

struct sg_ledger_gpu *sg_ledger_gpu(struct sg_ledger *ledger, const struct sg_gpu *gpu,
                                    uint32_t share_ppm)
{
	uint64_t key = sg_ledger_gpu_key(gpu);

	for (uint32_t i = 0; i < ledger->identity.gpu_capacity; i++) {
		struct sg_ledger_gpu *entry = &ledger->gpus[i];
		uint64_t found = 0;

		if (!atomic_compare_exchange_strong(&entry->key, &found, key) && found != key)
			continue;

		/* Whoever claimed the entry may be dead. Two that describe it write the same. */
		if (!entry->is_described) {
			sg_ledger_name_gpu(entry, gpu);
			if (share_ppm && !entry->memory.cap_bytes)
				entry->memory.cap_bytes = cap_on(ledger, gpu);
			entry->is_described = true;
		}
		if (share_ppm > entry->share_ppm)
			entry->share_ppm = share_ppm;
		return entry;
	}
	return NULL;
}

const struct sg_ledger_gpu *sg_ledger_find_gpu(const struct sg_ledger *ledger, const char *id)
{
	for (uint32_t i = 0; i < ledger->identity.gpu_capacity; i++)
		if (ledger->gpus[i].is_described &&
		    strncmp(ledger->gpus[i].id, id, SG_ID_SIZE) == 0)
			return &ledger->gpus[i];
	return NULL;
}

uint64_t sg_ledger_now_ns(const struct sg_ledger_identity *identity)
{
	return identity->boot_ns ? identity->boot_ns + sg_uptime_ns() : sg_realtime_ns();
}

void sg_ledger_touch(struct sg_ledger *ledger)
{
	if (ledger->identity.lifetime != SG_RELEASED)
		SG_RAISE(&ledger->last_seen_ns, sg_ledger_now_ns(&ledger->identity));
}

void sg_ledger_note(struct sg_ledger *ledger, const char *message)
{
	uint32_t expected = SG_MESSAGE_NONE;

	if (atomic_compare_exchange_strong(&ledger->message_state, &expected, SG_MESSAGE_CLAIMED)) {
		SG_COPY(ledger->first_message, message);
		ledger->message_state = SG_MESSAGE_WRITTEN;
	}
}

#define LARGEST_MIB 0xffffff
#define MIB_OF(pages) (sg_min(sg_pages_mib(pages), LARGEST_MIB) & LARGEST_MIB)

void sg_ledger_note_refusal(struct sg_ledger *ledger, const struct sg_ledger_gpu *gpu,
                            enum sg_refusal_cause cause, uint64_t asked_pages, uint64_t held_pages)
{
	ledger->refused_allocations++;
	if (!gpu)
		return;
	ledger->last_refusal_ns = sg_realtime_ns();
	ledger->last_refusal = (union sg_refusal){.asked_mib = MIB_OF(asked_pages),
	                                          .held_mib = MIB_OF(held_pages),
	                                          .gpu = (uint64_t)(gpu - ledger->gpus) % MOST_GPUS,
	                                          .cause = cause & 3}
	                               .word;
}

static bool has_first_process(const struct sg_ledger *ledger, const struct sg_process *process)
{
	const struct sg_process *first = ledger->first_processes;

	for (; first < ledger->first_processes + SG_LEDGER_FIRST_PROCESSES; first++)
		if (first->pid == process->pid && first->pid_namespace == process->pid_namespace &&
		    first->start_ticks == process->start_ticks)
			return true;
	return false;
}

void sg_ledger_add_first_process(struct sg_ledger *ledger, struct sg_process process)
{
	/* A batch script outlives many steps, so a live process keeps its place. */
	for (int tried = 0;
	     tried < SG_LEDGER_FIRST_PROCESSES && !has_first_process(ledger, &process); tried++) {
		struct sg_process *place = &ledger->first_processes[ledger->first_process_count++ %
		                                                    SG_LEDGER_FIRST_PROCESSES];

		if (sg_process_is_alive(place))
			continue;
		place->start_ticks = process.start_ticks;
		place->pid_namespace = process.pid_namespace;
		place->pid = process.pid;
	}
	sg_ledger_touch(ledger);
}

bool sg_ledger_is_of_this_boot(const struct sg_ledger *ledger)
{
	char boot_id[SG_BOOT_ID_SIZE];

	sg_boot_id(boot_id);
	return strncmp(boot_id, ledger->identity.boot_id, sizeof boot_id) == 0;
}

bool sg_ledger_has_live_first_process(const struct sg_ledger *ledger)
{
	for (int i = 0; i < SG_LEDGER_FIRST_PROCESSES; i++)
		if (sg_process_is_alive(&ledger->first_processes[i]))
			return sg_ledger_is_of_this_boot(ledger);
	return false;
}
