#include "core/state/status_file.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "core/base/system.h"
#include "core/base/text.h"
#include "core/state/state.h"

#define VERSION 1
#define MOST_GPUS (2 * SG_MAX_GPUS)
#define READ_TRIES 3
#define POST_EVERY_NS SG_SECOND
#define FRESH_NS (5 * SG_SECOND)

struct status_gpu {
	char id[SG_ID_SIZE], pci[SG_PCI_SIZE], uuid[SG_UUID_SIZE], model[SG_MODEL_SIZE];
	uint32_t share_ppm, methods;
	uint64_t own_ns, contended_ns, held_back_ns;
	uint64_t card_bytes, cap_bytes, peak_pages, pages;
};

struct status_file {
	uint64_t sum; /* of the rest */
	uint32_t version, gpu_count, is_heartbeat, is_degraded;
	struct sg_ledger_identity identity;
	uint64_t last_seen_ns, guarded_calls, refused_allocations;
	struct sg_process first_processes[SG_LEDGER_FIRST_PROCESSES];
	struct status_gpu gpus[];
};

static size_t size_of(size_t gpu_count)
{
	return sizeof(struct status_file) + gpu_count * sizeof(struct status_gpu);
}

static uint64_t sum_of(const struct status_file *status_file)
{
	return sg_state_sum((const char *)status_file + sizeof status_file->sum,
	                    size_of(status_file->gpu_count) - sizeof status_file->sum);
}

#define COPY_ARRAY(to, from, member) memcpy((to)->member, (from)->member, sizeof(to)->member)
#define COPY_NAMES(to, from)                                                              \
	(COPY_ARRAY(to, from, id), COPY_ARRAY(to, from, pci), COPY_ARRAY(to, from, uuid), \
	 COPY_ARRAY(to, from, model))

bool sg_status_file_path(const char *ledger_path, uint64_t run, char path[PATH_MAX])
{
	return sg_format(path, PATH_MAX, "%s.%016" PRIx64 SG_STATUS_FILE_SUFFIX, ledger_path, run);
}

/* ---- Posting ---- */

static void show_gpu(struct status_gpu *to, const struct sg_ledger_gpu *gpu, uint32_t record_count,
                     int leaving_record)
{
	uint64_t pages = sg_memory_counters_sum(&gpu->memory, record_count);

	COPY_NAMES(to, gpu);
	to->share_ppm = gpu->share_ppm;
	to->methods = gpu->methods;
	to->own_ns = sg_ledger_own_ns(gpu);
	to->contended_ns = gpu->sharing.contended_ns;
	to->held_back_ns = gpu->sharing.held_back_ns;
	to->card_bytes = gpu->memory.card_bytes;
	to->cap_bytes = gpu->memory.cap_bytes;
	to->peak_pages = gpu->memory.peak_pages;
	to->pages =
		pages - (leaving_record < 0 ? 0 : sg_min(pages, gpu->memory.pages[leaving_record]));
}

static void show(struct status_file *status_file, const struct sg_ledger *ledger)
{
	status_file->version = VERSION;
	status_file->is_degraded = ledger->is_degraded;
	status_file->identity = ledger->identity;
	memset(status_file->identity.assigned_by, 0, sizeof status_file->identity.assigned_by);
	status_file->last_seen_ns = ledger->last_seen_ns;
	status_file->guarded_calls = ledger->guarded_calls;
	status_file->refused_allocations = ledger->refused_allocations;
	COPY_ARRAY(status_file, ledger, first_processes);
	status_file->sum = sum_of(status_file);
}

void sg_status_file_post(const char *ledger_path, struct sg_ledger *ledger, int leaving_record,
                         bool is_heartbeat)
{
	size_t capacity = sg_min(ledger->identity.gpu_capacity, MOST_GPUS);
	int saved = errno;
	struct status_file *status_file = calloc(1, size_of(capacity));
	char path[PATH_MAX];

	sg_ledger_touch(ledger);
	for (size_t i = 0; status_file && i < capacity; i++)
		if (ledger->gpus[i].is_described)
			show_gpu(&status_file->gpus[status_file->gpu_count++], &ledger->gpus[i],
			         ledger->record_count, leaving_record);
	if (status_file && status_file->gpu_count && ledger->stage != SG_STAGE_CLOSED &&
	    sg_status_file_path(ledger_path, ledger->identity.run, path)) {
		status_file->is_heartbeat = is_heartbeat;
		show(status_file, ledger);
		sg_state_publish(AT_FDCWD, path, status_file, size_of(status_file->gpu_count));
	}
	free(status_file);
	errno = saved;
}

bool sg_status_file_take_heartbeat(struct sg_ledger *ledger)
{
	uint64_t posted_ns = ledger->posted_ns, now_ns = sg_realtime_ns();

	return now_ns - posted_ns >= POST_EVERY_NS &&
	       atomic_compare_exchange_strong(&ledger->posted_ns, &posted_ns, now_ns);
}

/* ---- Reading ---- */

static void take_gpu(struct sg_ledger_gpu *gpu, const struct status_gpu *from)
{
	COPY_NAMES(gpu, from);
	gpu->is_described = true;
	gpu->share_ppm = from->share_ppm;
	gpu->methods = from->methods;
	gpu->busy.total_ns = from->own_ns;
	gpu->sharing.contended_ns = from->contended_ns;
	gpu->sharing.held_back_ns = from->held_back_ns;
	gpu->memory.card_bytes = from->card_bytes;
	gpu->memory.cap_bytes = from->cap_bytes;
	gpu->memory.peak_pages = from->peak_pages;
	gpu->memory.pages[0] = (uint32_t)sg_min(from->pages, UINT32_MAX);
}

static struct sg_ledger *take(const struct status_file *status_file)
{
	struct sg_ledger *ledger = calloc(1, sg_ledger_size(status_file->gpu_count));

	if (!ledger)
		return NULL;
	sg_ledger_init(ledger, &status_file->identity);
	ledger->identity.gpu_capacity = status_file->gpu_count;
	ledger->is_degraded = status_file->is_degraded;
	ledger->last_seen_ns = status_file->last_seen_ns;
	ledger->guarded_calls = status_file->guarded_calls;
	ledger->refused_allocations = status_file->refused_allocations;
	ledger->record_count = 1;
	COPY_ARRAY(ledger, status_file, first_processes);
	for (uint32_t i = 0; i < status_file->gpu_count; i++)
		take_gpu(&ledger->gpus[i], &status_file->gpus[i]);
	sg_ledger_terminate_texts(ledger);
	return ledger;
}

static bool read_whole(int fd, struct status_file *status_file, size_t size)
{
	for (int i = 0; i < READ_TRIES; i++) {
		ssize_t got = pread(fd, status_file, size, 0);

		if (got >= (ssize_t)sizeof *status_file && status_file->version == VERSION &&
		    size_of(status_file->gpu_count) <= (size_t)got &&
		    status_file->sum == sum_of(status_file))
			return true;
	}
	return false;
}

static bool is_named_for(const char *path, const struct sg_ledger_identity *identity)
{
	char name[PATH_MAX];

	return sg_status_file_path(identity->name, identity->run, name) &&
	       strcmp(name, sg_last_name(path)) == 0;
}

bool sg_status_file_read(const char *path, struct sg_ledger_copy *copy)
{
	struct stat status;
	SG_AUTO_CLOSE int fd = sg_ledger_open(path, O_RDONLY, &status);
	size_t size = fd < 0 ? 0 : sg_min((uint64_t)status.st_size, size_of(MOST_GPUS));
	SG_AUTO_FREE struct status_file *status_file =
		size < sizeof *status_file ? NULL : malloc(size);
	struct sg_ledger *ledger =
		status_file && read_whole(fd, status_file, size) ? take(status_file) : NULL;

	if (!ledger || !is_named_for(path, &ledger->identity)) {
		free(ledger);
		return false;
	}

	bool is_fresh = sg_realtime_ns() - status_file->last_seen_ns < FRESH_NS;
	bool is_alive =
		(is_fresh && status_file->is_heartbeat) || sg_ledger_has_live_first_process(ledger);

	/* A fresh one keeps its own time, which is that of its figures. */
	if (is_alive && !is_fresh)
		sg_ledger_touch(ledger);
	*copy = (struct sg_ledger_copy){ledger, status.st_uid, status.st_gid, !is_alive};
	return true;
}
