/* Makes a ledger's copy from a status file, for a reader who may not open the ledger. */
#include <stdlib.h>
#include <unistd.h>

#include "core/base/system.h"
#include "core/state/state.h"
#include "core/state/status_file.h"
#include "records/ledger_copy.h"
#include "util/cli.h"

#define READ_TRIES 3 /* its job may be writing it */
#define FRESH_NS (5 * SG_SECOND)

static void copy_gpu(struct sg_ledger_gpu *gpu, const struct sg_status_gpu *from)
{
	SG_COPY_GPU_NAMES(gpu, from);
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

static struct sg_ledger *make_ledger(const struct sg_status_file *file)
{
	struct sg_ledger *ledger =
		sg_or_die(calloc(1, sg_ledger_size(file->version, file->gpu_count)));

	sg_ledger_init(ledger, file->version, &file->identity);
	ledger->identity.gpu_capacity = file->gpu_count;
	ledger->is_degraded = file->is_degraded;
	ledger->last_seen_ns = file->last_seen_ns;
	ledger->guarded_calls = file->guarded_calls;
	ledger->refused_allocations = file->refused_allocations;
	ledger->record_count = 1;
	SG_COPY_ARRAY(ledger, file, first_processes);
	for (uint32_t i = 0; i < file->gpu_count; i++)
		copy_gpu(&ledger->gpus[i], &file->gpus[i]);
	if (sg_ledger_control(ledger))
		memcpy(sg_ledger_control(ledger), &file->gpus[file->gpu_count],
		       sg_control_size(file->gpu_count));
	sg_ledger_terminate_texts(ledger);
	return ledger;
}

static bool read_whole(int fd, struct sg_status_file *file, size_t size)
{
	for (int i = 0; i < READ_TRIES; i++) {
		ssize_t got = pread(fd, file, size, 0);

		if (got >= (ssize_t)sizeof *file && file->version &&
		    file->version <= SG_LEDGER_VERSION &&
		    sg_status_file_size(file->version, file->gpu_count) <= (size_t)got &&
		    file->sum == sg_status_file_sum(file))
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
	size_t size =
		fd < 0 ? 0
		       : sg_min((uint64_t)status.st_size,
	                        sg_status_file_size(SG_LEDGER_VERSION, SG_STATUS_FILE_MOST_GPUS));
	SG_AUTO_FREE struct sg_status_file *file = size < sizeof *file ? NULL : malloc(size);
	struct sg_ledger *ledger = file && read_whole(fd, file, size) ? make_ledger(file) : NULL;

	if (!ledger || !is_named_for(path, &ledger->identity)) {
		free(ledger);
		return false;
	}

	bool is_fresh = sg_ledger_now_ns(&file->identity) - file->last_seen_ns < FRESH_NS;
	bool is_alive = file->identity.lifetime != SG_RELEASED &&
	                ((is_fresh && file->is_heartbeat) || sg_ledger_is_held(ledger) ||
	                 sg_ledger_has_live_first_process(ledger));

	/* A live job has lasted until now, but a fresh file's time suits its figures better. */
	if (is_alive && !is_fresh)
		sg_ledger_touch(ledger);
	*copy = (struct sg_ledger_copy){ledger, status.st_uid, status.st_gid,
	                                .has_ended = !is_alive};
	return true;
}
