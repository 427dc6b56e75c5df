#include "top/model.h"

#include <math.h>

#include "core/base/text.h"
#include "core/gpu/discover.h"
#include "records/jobs.h"
#include "util/cli.h"

/* Over less, the meter's own steps would show. */
#define SHORTEST_SPAN_SECONDS 0.05

void sg_top_open(struct sg_top *top)
{
	if (!sg_discover("", &top->cards))
		sg_need(NULL);
	top->node_card_count = top->cards.count;
}

/* SG_UNKNOWN once jobs have named more cards than any node has. */
static int card_of(struct sg_top *top, const struct sg_row_gpu *gpu)
{
	struct sg_gpu card = sg_gpu_make(SG_OPENCL, sg_row_gpu_id(gpu));
	const struct sg_gpu *known = sg_gpus_find(&top->cards, card.id);

	if (known)
		return (int)(known - top->cards.at);
	if (top->cards.count >= top->node_card_count + 4 * SG_MAX_GPUS)
		return SG_UNKNOWN;
	SG_COPY(card.model, gpu->name);
	sg_gpus_append(&top->cards, &card);
	return top->cards.count - 1;
}

static struct sg_tenant *tenant_of(struct sg_top *top, const struct sg_row *row,
                                   const struct sg_row_gpu *gpu)
{
	uint64_t key = sg_mix(sg_row_key(row) + sg_hash(gpu->id));
	struct sg_tenant *tenant;

	HASH_FIND(hh, top->tenants, &key, sizeof key, tenant);
	if (!tenant) {
		tenant = sg_need(calloc(1, sizeof *tenant));
		tenant->key = key;
		HASH_ADD(hh, top->tenants, key, sizeof key, tenant);
		sg_need(tenant->hh.tbl);
	}
	return tenant;
}

/* Another user's figures may be those of the last look, and then the use stays what it was. */
static void note_use(struct sg_tenant *tenant, double wall_seconds, double gpu_seconds)
{
	double span = wall_seconds - tenant->wall_seconds;

	if (span >= SHORTEST_SPAN_SECONDS) {
		double use = (gpu_seconds - sg_or_zero(tenant->gpu_seconds)) / span;

		tenant->use = use < 0 ? 0 : use > 1 ? 1 : use;
		tenant->wall_seconds = wall_seconds;
		tenant->gpu_seconds = gpu_seconds;
	}
	memmove(tenant->history + 1, tenant->history,
	        (SG_TOP_HISTORY - 1) * sizeof *tenant->history);
	tenant->history[0] = tenant->use;
	tenant->history_count += tenant->history_count < SG_TOP_HISTORY;
}

static void take_job(const struct sg_row *row, void *context)
{
	struct sg_top *top = context;

	SG_EACH_ROW_GPU(gpu, row) {
		int card = *row->end ? SG_UNKNOWN : card_of(top, gpu);

		if (card == SG_UNKNOWN)
			continue;

		struct sg_tenant *tenant = tenant_of(top, row, gpu);

		SG_COPY(tenant->job, row->job);
		SG_COPY(tenant->user, row->user);
		SG_COPY(tenant->slot, row->slot);
		tenant->is_nested = *row->parent;
		tenant->is_degraded = row->degraded == 1;
		tenant->is_present = true;
		tenant->card = card;
		tenant->held_back_seconds = gpu->held_back_seconds;
		tenant->share = gpu->share;
		tenant->memory_bytes = gpu->memory_bytes;
		tenant->limit_bytes = gpu->memory_limit_bytes;
		note_use(tenant, row->wall_seconds, gpu->gpu_seconds);
	}
}

/* Keeps those that were present, and marks them absent for the next look. */
static void drop_absent(struct sg_top *top)
{
	struct sg_tenant *tenant = top->tenants, *next;

	HASH_CLEAR(hh, top->tenants);
	for (; tenant; tenant = next) {
		next = tenant->hh.next;
		if (tenant->is_present) {
			tenant->is_present = false;
			HASH_ADD(hh, top->tenants, key, sizeof tenant->key, tenant);
		} else {
			free(tenant);
		}
	}
}

void sg_top_look(struct sg_top *top)
{
	struct sg_jobs jobs = {.skips_past = true, .with_notices = true, .is_quiet = true};

	top->cards.count = top->node_card_count;
	sg_jobs_visit_rows(&jobs, take_job, top);
	drop_absent(top);
	top->has_failed = jobs.has_failed;
}

void sg_top_free(struct sg_top *top)
{
	drop_absent(top);
	sg_gpus_free(&top->cards);
}
