#include "records/card_size.h"

#include <unistd.h>

#include "core/config/map.h"
#include "query/runtime_devices.h"
#include "util/cli.h"

static void discover(struct sg_gpus *node)
{
	struct sg_map map = {0};
	struct sg_error unused;

	sg_gpus_discover(node);
	if (sg_map_load(&map, sg_map_path(environ), &unused) && !sg_map_complete_node(&map, node))
		sg_or_die(NULL);
	sg_map_free(&map);
}

static void ask_driver(struct sg_gpus *node)
{
	SG_AUTO_QUERY struct sg_runtime_query query = {0};

	sg_runtime_query_run_in(&query,
	                        &(struct sg_runtime_query_setting){.apis = 1u << SG_API_NVML});
	sg_runtime_devices_complete(&query, node);
}

static uint64_t size_in(const struct sg_gpus *node, const struct sg_ledger_gpu *gpu)
{
	const struct sg_gpu *card = sg_gpus_find(node, gpu->id);

	return card ? card->memory_bytes : 0;
}

uint64_t sg_card_size(const struct sg_ledger_gpu *gpu)
{
	static struct sg_gpus node;
	static bool has_discovered, has_asked;

	if (gpu->memory.card_bytes)
		return gpu->memory.card_bytes;
	if (!has_discovered)
		discover(&node);
	has_discovered = true;
	if (!size_in(&node, gpu) && !has_asked && sg_gpus_have_vendor(&node, SG_NVIDIA)) {
		has_asked = true;
		ask_driver(&node);
	}
	return size_in(&node, gpu);
}
