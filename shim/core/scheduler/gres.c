#include "core/scheduler/gres.h"

#include <errno.h>
#include <string.h>

#include "core/base/system.h"
#include "core/gpu/export.h"

void sg_gres_add(struct sg_buffer *gres, const char *name, int shards)
{
	sg_buffer_add(gres, "%s%s", gres->length ? "," : "", name);
	if (shards)
		sg_buffer_add(gres, "*%d", shards);
}

static bool add_entry(const char *gres, int index, struct sg_buffer *names, int *most_shards)
{
	for (; index > 0 && (gres = strchr(gres, ',')); index--)
		gres++;
	if (!gres)
		return false;

	int length = (int)strcspn(gres, "*,");
	uint64_t shards;

	sg_buffer_add(names, "%s%.*s", names->length ? "," : "", length, gres);
	if (gres[length] == '*' && sg_scan_number(gres + length + 1, &shards))
		*most_shards = (int)sg_min(sg_max(*most_shards, shards), SG_WHOLE);
	return true;
}

/* The names of the job's GPUs, for the caller to free; NULL if the prolog's list has not all. */
static char *translate(const struct sg_scheduler *scheduler, int *most_shards)
{
	if (!scheduler->gres)
		return NULL;

	SG_AUTO_FREE char *numbers = strdup(scheduler->gpus);
	struct sg_buffer names = {.failed = !numbers};
	char *rest = numbers;
	int index;

	for (const char *number; (number = sg_strsep(&rest, ","));)
		if (!sg_parse_int(number, &index) ||
		    !add_entry(scheduler->gres, index, &names, most_shards))
			names.failed = true;
	return sg_buffer_take(&names);
}

/* A missing file is a fault, and gives no leave to take a neighbour's card. */
static bool is_any_denied(const struct sg_gpus *gpus)
{
	SG_EACH_GPU(gpu, gpus)
		if (!sg_gpu_is_mig(gpu) && !sg_export_can_open(gpu) && errno != ENOENT)
			return true;
	return false;
}

/* A device cgroup leaves exactly the job's cards open, whatever Slurm's numbers mean. */
static bool follow_cgroup(const struct sg_gpus *node, struct sg_gpus *gpus)
{
	struct sg_gpus open = {0};
	bool ok = true;

	if (!is_any_denied(gpus))
		return true;
	SG_EACH_GPU(gpu, node)
		if (gpu->vendor == gpus->at[0].vendor && sg_export_can_open(gpu))
			ok = ok && sg_gpus_add(&open, gpu);
	if (ok && open.count == gpus->count) {
		sg_gpus_free(gpus);
		*gpus = open;
	} else {
		sg_gpus_free(&open);
	}
	return ok;
}

bool sg_gres_resolve(const struct sg_scope *scope, const struct sg_scheduler *scheduler,
                     struct sg_gpus *gpus, int *shards_per_card, struct sg_error *error)
{
	*shards_per_card = 0;

	SG_AUTO_FREE char *names = translate(scheduler, shards_per_card);

	return sg_names_resolve(scope, names ?: scheduler->gpus, SG_NAMES_SHARES | SG_NAMES_SLURM,
	                        gpus, NULL, error) &&
	       (follow_cgroup(scope->gpus, gpus) || SG_NO_MEMORY(error));
}
