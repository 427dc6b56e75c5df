#include "core/state/status_file.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "core/base/system.h"
#include "core/base/text.h"
#include "core/state/state.h"

#define POST_EVERY_NS SG_SECOND

size_t sg_status_file_size(uint32_t version, size_t gpu_count)
{
	return sizeof(struct sg_status_file) + gpu_count * sizeof(struct sg_status_gpu) +
	       (version > 1 ? sg_control_size(gpu_count) : 0);
}

uint64_t sg_status_file_sum(const struct sg_status_file *file)
{
	return sg_state_sum((const char *)file + sizeof file->sum,
	                    sg_status_file_size(file->version, file->gpu_count) - sizeof file->sum);
}

bool sg_status_file_path(const char *ledger_path, uint64_t run, char path[PATH_MAX])
{
	return sg_format(path, PATH_MAX, "%s.%016" PRIx64 SG_STATUS_FILE_SUFFIX, ledger_path, run);
}

static void describe_gpu(struct sg_status_gpu *to, const struct sg_ledger_gpu *gpu,
                         uint32_t record_count, int leaving_record)
{
	uint64_t pages = sg_memory_counters_sum(&gpu->memory, record_count);

	SG_COPY_GPU_NAMES(to, gpu);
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

/* A GPU may be described meanwhile, so each is found by its id. */
static void describe_control(struct sg_status_file *file, const struct sg_ledger *ledger)
{
	const struct sg_control *control = sg_ledger_control(ledger);
	struct sg_control *copy = (void *)&file->gpus[file->gpu_count];

	if (!control)
		return;
	memcpy(copy, control, sizeof *copy);
	for (uint32_t i = 0; i < file->gpu_count; i++) {
		const struct sg_ledger_gpu *gpu = sg_ledger_find_gpu(ledger, file->gpus[i].id);

		if (gpu)
			memcpy(&copy->gpus[i], &control->gpus[gpu - ledger->gpus],
			       sizeof *copy->gpus);
	}
}

static void describe_job(struct sg_status_file *file, const struct sg_ledger *ledger)
{
	file->version = ledger->version;
	file->is_degraded = ledger->is_degraded;
	file->identity = ledger->identity;
	memset(file->identity.assigned_by, 0, sizeof file->identity.assigned_by);
	file->last_seen_ns = ledger->last_seen_ns;
	file->guarded_calls = ledger->guarded_calls;
	file->refused_allocations = ledger->refused_allocations;
	SG_COPY_ARRAY(file, ledger, first_processes);
	describe_control(file, ledger);
	file->sum = sg_status_file_sum(file);
}

void sg_status_file_post(const char *ledger_path, struct sg_ledger *ledger, int leaving_record,
                         bool is_heartbeat)
{
	size_t capacity = sg_min(ledger->identity.gpu_capacity, SG_STATUS_FILE_MOST_GPUS);
	SG_KEEP_ERRNO;
	struct sg_status_file *file = calloc(1, sg_status_file_size(SG_LEDGER_VERSION, capacity));
	char path[PATH_MAX];

	sg_ledger_touch(ledger);
	sg_ledger_sum_up_parking(ledger);
	for (size_t i = 0; file && i < capacity; i++)
		if (ledger->gpus[i].is_described)
			describe_gpu(&file->gpus[file->gpu_count++], &ledger->gpus[i],
			             ledger->record_count, leaving_record);
	if (file && file->gpu_count && ledger->stage != SG_STAGE_CLOSED &&
	    sg_status_file_path(ledger_path, ledger->identity.run, path)) {
		file->is_heartbeat = is_heartbeat;
		describe_job(file, ledger);
		sg_state_publish(AT_FDCWD, path, file,
		                 sg_status_file_size(file->version, file->gpu_count));
	}
	free(file);
}

bool sg_status_file_take_heartbeat(struct sg_ledger *ledger)
{
	uint64_t posted_ns = ledger->posted_ns, now_ns = sg_ledger_now_ns(&ledger->identity);

	return now_ns - posted_ns >= POST_EVERY_NS &&
	       atomic_compare_exchange_strong(&ledger->posted_ns, &posted_ns, now_ns);
}
