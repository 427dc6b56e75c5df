#include "records/node_cards.h"

#include <unistd.h>

#include "core/config/map.h"
#include "query/runtime_devices.h"
#include "util/cli.h"

static struct sg_gpus node;

/* For a card that it has no name for, AMD's kernel driver gives only the target. */
static bool lacks_name(const struct sg_gpu *card)
{
	return sg_skip_prefix(card->model, "AMD gfx") || strcmp(card->model, "Unknown") == 0;
}

static void ask_runtimes(unsigned apis)
{
	SG_AUTO_QUERY struct sg_runtime_query query = {0};
	SG_AUTO_GPUS struct sg_gpus told = {0};

	sg_gpus_append_all(&told, &node);
	sg_runtime_query_run_in(
		&query, &(struct sg_runtime_query_setting){.apis = apis, .is_for_node = true});
	sg_runtime_devices_complete(&query, &told);
	SG_EACH_GPU(gpu, &told) {
		struct sg_gpu *card = sg_gpus_find(&node, gpu->id);

		if (!card) {
			sg_gpus_append(&node, gpu);
			continue;
		}
		card->memory_bytes = gpu->memory_bytes;
		if (lacks_name(card))
			SG_COPY(card->model, gpu->model);
	}
}

const struct sg_gpus *sg_node_cards(void)
{
	static bool has_discovered;
	struct sg_map map = {0};
	struct sg_error unused;
	unsigned apis = 0;

	if (has_discovered)
		return &node;
	has_discovered = true;
	sg_gpus_discover(&node);
	if (sg_map_load(&map, sg_map_path(environ), &unused) && !sg_map_complete_node(&map, &node))
		sg_or_die(NULL);
	SG_EACH_GPU(card, &node)
		if (lacks_name(card) && !sg_gpus_find(&map.inventory, card->id))
			apis |= 1u << sg_vendor_api(card->vendor);
	sg_map_free(&map);
	if (apis)
		ask_runtimes(apis);
	return &node;
}

void sg_take_card_name(struct sg_gpu *gpu)
{
	const struct sg_gpu *card = sg_gpus_find(sg_node_cards(), gpu->id);

	if (card && *card->model)
		SG_COPY(gpu->model, card->model);
}

static uint64_t known_size(const struct sg_ledger_gpu *gpu)
{
	const struct sg_gpu *card = sg_gpus_find(sg_node_cards(), gpu->id);

	return card ? card->memory_bytes : 0;
}

uint64_t sg_card_size(const struct sg_ledger_gpu *gpu)
{
	static bool has_asked;

	if (gpu->memory.card_bytes)
		return gpu->memory.card_bytes;
	if (!known_size(gpu) && !has_asked && sg_gpus_have_vendor(&node, SG_NVIDIA)) {
		has_asked = true;
		ask_runtimes(1u << SG_API_NVML);
	}
	return known_size(gpu);
}
