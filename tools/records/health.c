#include "records/health.h"

#include <errno.h>
#include <unistd.h>

#include "core/gpu/container.h"
#include "query/runtime_devices.h"
#include "records/node_cards.h"
#include "records/state_check.h"
#include "util/array.h"
#include "util/preload.h"

bool sg_health_check_files(struct sg_health *health)
{
	char library[PATH_MAX];
	bool exists;

	return sg_policy_load(&health->policy, sg_policy_path(environ), NULL, &exists,
	                      &health->problem) &&
	       sg_site_load(&health->site, sg_map_path(environ), NULL, &health->problem) &&
	       sg_preload_find(library, &health->problem);
}

void sg_health_add_problem(struct sg_health *health, const char *text)
{
	if (health->problem.text[0])
		sg_error_prefix(&health->problem, "%s; ", text);
	else
		SG_COPY(health->problem.text, text);
}

bool sg_health_check_state(struct sg_health *health)
{
	struct sg_error problem;

	if (sg_state_check(&problem))
		return true;
	sg_health_add_problem(health, problem.text);
	return false;
}

void sg_health_ask_driver(struct sg_health *health)
{
	sg_runtime_query_run_for_node(&health->query, 1u << SG_API_NVML, &health->site.gpus);
	sg_runtime_devices_complete(&health->query, &health->site.gpus);
}

/* A card that has fallen off the bus keeps its files, and only the driver knows. */
const char *sg_health_why_lost(const struct sg_health *health, const struct sg_gpu *gpu)
{
	if (!gpu)
		return "the kernel does not list it";

	/* This account need not be allowed to use the card. */
	if (!sg_gpu_can_open(gpu) && errno != EACCES && errno != EPERM)
		return "its device file is missing";
	if (gpu->vendor == SG_AMD && access("/dev/kfd", F_OK) != 0)
		return "/dev/kfd is missing";
	if (gpu->vendor != SG_NVIDIA)
		return NULL;
	if (!health->query.has_answered[SG_API_NVML])
		return "its driver does not answer";
	return health->query.count && sg_gpu_can_open(gpu) &&
	                       !sg_runtime_devices_find(&health->query, SG_API_NVML, gpu)
	               ? "its driver does not list it"
	               : NULL;
}

void sg_health_free(struct sg_health *health)
{
	sg_runtime_query_free(&health->query);
	sg_site_free(&health->site);
}

/* A container lists all of the node's cards, and may have been given neither them nor NVML. */
static bool is_out_of_reach(const struct sg_health *health, const struct sg_gpu *gpu)
{
	bool lacks_library =
		gpu->vendor == SG_NVIDIA && !health->query.statuses[SG_API_NVML].library[0];

	return !sg_gpus_find(&health->site.map.inventory, gpu->id) &&
	       (sg_container_lacks(gpu) || (lacks_library && sg_container_has_own_dev()));
}

bool sg_health_survey(struct sg_health *health, struct sg_card_list *cards)
{
	bool is_healthy = sg_health_check_files(health);

	if (!health->site.gpus.count)
		sg_gpus_discover(&health->site.gpus);
	sg_health_ask_driver(health);
	SG_EACH_GPU(gpu, &health->site.gpus) {
		bool is_unseen = is_out_of_reach(health, gpu);

		sg_take_card_name(gpu);
		SG_APPEND(cards, (struct sg_listed_card){
					 *gpu, is_unseen ? NULL : sg_health_why_lost(health, gpu),
					 is_unseen});
	}
	SG_EACH_GPU(gpu, &health->site.map.inventory) {
		if (gpu->vendor == SG_OPENCL || sg_gpus_find(&health->site.gpus, gpu->id))
			continue;
		SG_APPEND(cards,
		          (struct sg_listed_card){*gpu, sg_health_why_lost(health, NULL), false});
		cards->at[cards->count - 1].gpu.number = SG_UNKNOWN;
	}
	return sg_health_check_state(health) && is_healthy;
}
