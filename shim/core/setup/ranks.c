#include "core/setup/ranks.h"

#include <stdlib.h>
#include <time.h>

#include "core/base/system.h"
#include "core/base/text.h"

/* Ranks start together, but one that is a static program never enters. */
#define PATIENCE_NS (5 * SG_SECOND)

static bool is_in_job(const struct sg_ledger *ledger, const struct sg_gpu *gpu)
{
	const struct sg_ledger_gpu *entry = sg_ledger_find_gpu(ledger, gpu->id);

	return entry && entry->share_ppm;
}

/* Where a cgroup confines each task, the other cards cannot be opened, so waiting is useless. */
static bool is_anyone_awaited(const struct sg_gpus *node, const struct sg_ledger *ledger,
                              int expected)
{
	bool can_open_more = false;

	SG_EACH_GPU(gpu, node) {
		if (is_in_job(ledger, gpu))
			expected--;
		else
			can_open_more = can_open_more || sg_gpu_can_open(gpu);
	}
	return expected > 0 && can_open_more;
}

static void follow_ledger(struct sg_gpus *gpus, const struct sg_ledger *ledger)
{
	struct sg_gpu *next = gpus->at;

	for (uint32_t i = 0; i < ledger->identity.gpu_capacity; i++) {
		struct sg_gpu *found = sg_gpus_find(gpus, ledger->gpus[i].id), displaced;

		if (found && found >= next) {
			displaced = *next;
			*next++ = *found;
			*found = displaced;
		}
	}
}

bool sg_ranks_meet(struct sg_slot *slot, const struct sg_gpus *node, const struct sg_ledger *ledger,
                   int expected)
{
	uint64_t deadline_ns = sg_monotonic_ns() + PATIENCE_NS;
	struct sg_gpus *gpus = &slot->gpus;
	int own_count = gpus->count;

	while (is_anyone_awaited(node, ledger, expected) && sg_monotonic_ns() < deadline_ns)
		nanosleep(&(struct timespec){.tv_nsec = 2 * SG_MS}, NULL);
	SG_EACH_GPU(gpu, gpus)
		gpu->shares = (int)(gpu - gpus->at) + 1;
	SG_EACH_GPU(gpu, node)
		if (gpu->vendor == gpus->at[0].vendor && gpus->count < SG_MAX_GPUS &&
		    !sg_gpus_find(gpus, gpu->id) && is_in_job(ledger, gpu) && sg_gpu_can_open(gpu))
			sg_gpus_add(gpus, gpu);
	if (gpus->count == own_count)
		return false;

	/* So that an index names the same card in every rank. */
	qsort(gpus->at, (size_t)gpus->count, sizeof *gpus->at, sg_gpu_compare_device_files);
	if (ledger->identity.lifetime >= SG_ALLOCATED)
		follow_ledger(gpus, ledger);
	return true;
}

static const struct sg_gpu *own_gpu(const struct sg_gpus *slot, int place)
{
	SG_EACH_GPU(gpu, slot)
		if (gpu->shares == place)
			return gpu;
	return NULL;
}

char *sg_ranks_choose(const struct sg_gpus *slot, const struct sg_variables *exported,
                      struct sg_variables *variables)
{
	const struct sg_vendor_row *vendor = sg_vendor(slot->at[0].vendor);

	/* Every program obeys the driver's variable, and a runtime's own applies on top of that. */
	enum sg_variable variable = vendor->driver_variable;
	bool by_uuid = exported->value[variable] && !sg_is_digit(*exported->value[variable]);
	struct sg_buffer list = {0};

	for (const struct sg_gpu *gpu = own_gpu(slot, 1); gpu;
	     gpu = own_gpu(slot, gpu->shares + 1)) {
		sg_buffer_add(&list, "%s", list.length ? "," : "");
		if (by_uuid)
			sg_buffer_add(&list, "%s", gpu->uuid);
		else
			sg_buffer_add(&list, "%d", (int)(gpu - slot->at));
	}

	char *choice = sg_buffer_take(&list);

	if (choice) {
		variables->value[vendor->index_variable] = NULL;
		variables->value[variable] = choice;
	}
	return choice;
}
