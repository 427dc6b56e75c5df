/* `slotgpu usage --prometheus`: the node's health and its cards. */
#include <math.h>

#include "records/health.h"
#include "usage/reports.h"

static void print_card(const char *metric, const struct sg_gpu *gpu, double value)
{
	struct sg_buffer buffer = {0};
	char number[16] = "";

	if (gpu->number != SG_UNKNOWN)
		SG_FORMAT(number, "%d", gpu->number);
	sg_prometheus_label(&buffer, "gpu", gpu->id);
	sg_prometheus_label(&buffer, "uuid", gpu->uuid);
	sg_prometheus_label(&buffer, "number", number);
	sg_prometheus_label(&buffer, "model", gpu->model);

	SG_AUTO_FREE char *labels = sg_or_die(sg_buffer_take(&buffer));

	sg_prometheus_sample(metric, labels, value);
}

void sg_prometheus_node(void)
{
	struct sg_health health = {0};
	struct sg_card_list cards = {0};

	sg_prometheus_family(
		"node_healthy",
		"0 if the policy, the map, the library or the state directory cannot be used.");
	sg_prometheus_sample("node_healthy", "", sg_health_survey(&health, &cards));
	sg_prometheus_family("gpu_lost", "1 for a card that should be here and cannot be used.");
	SG_EACH(card, &cards)
		print_card("gpu_lost", &card->gpu,
		           card->is_unseen ? NAN : (double)(card->why_lost != NULL));
	sg_prometheus_family("gpu_memory_size_bytes", "The card's memory.");
	SG_EACH(card, &cards)
		print_card("gpu_memory_size_bytes", &card->gpu,
		           card->gpu.memory_bytes ? (double)card->gpu.memory_bytes : NAN);
	free(cards.at);
	sg_health_free(&health);
}
