#include "condor/cards.h"

#include <string.h>

#include "core/base/text.h"
#include "util/cli.h"
#include "util/layout.h"

#define SHORT_ID_LENGTH 12 /* "GPU-" and eight digits, as HTCondor has it */

const struct sg_gpu *sg_cards_named(const struct sg_gpus *gpus, const char *name)
{
	const struct sg_scope scope = {.gpus = gpus, .is_complete = true};
	SG_AUTO_GPUS struct sg_gpus found = {0};
	struct sg_error unused;

	return sg_names_resolve(&scope, name, 0, &found, NULL, &unused) && found.count
	               ? sg_gpus_find(gpus, found.at[0].id)
	               : NULL;
}

bool sg_cards_is_listed(const struct sg_node *node, const struct sg_gpu *gpu, const char *list)
{
	SG_EACH_PART(name, list, ", ") {
		const struct sg_gpu *named = sg_cards_named(&node->all, name);

		if (named && strcmp(named->id, gpu->id) == 0)
			return true;
	}
	return false;
}

void sg_cards_find(const struct sg_node *node, const char *only, struct sg_gpus *cards)
{
	SG_EACH_GPU(gpu, only ? &node->all : node->scope.gpus)
		if (gpu->vendor != SG_OPENCL && !sg_layout_is_split(&node->all, gpu) &&
		    (!only || sg_cards_is_listed(node, gpu, only)))
			sg_gpus_append(cards, gpu);
	sg_node_keep_usable(node, cards);
}

void sg_cards_id(const struct sg_node *node, const struct sg_gpu *gpu, enum sg_id_style style,
                 char id[SG_ID_SIZE])
{
	if (style == SG_ID_INDEX && gpu->runtime_index != SG_UNKNOWN) {
		sg_format(id, SG_ID_SIZE, "%s%d", sg_vendor(gpu->vendor)->index_prefix,
		          gpu->runtime_index);
		return;
	}
	if (!sg_gpu_has_own_uuid(gpu)) {
		sg_format(id, SG_ID_SIZE, "PCI-%s", gpu->pci);
		for (char *c = id; (c = strpbrk(c, ":."));)
			*c = '-';
		return;
	}
	if (style != SG_ID_LONG && gpu->vendor == SG_NVIDIA && !sg_gpu_is_mig(gpu)) {
		sg_copy(id, SHORT_ID_LENGTH + 1, gpu->uuid);
		if (sg_cards_named(&node->all, id))
			return;
	}
	sg_copy(id, SG_ID_SIZE, gpu->uuid);
}

void sg_cards_label(const char *id, char label[SG_ID_SIZE])
{
	sg_copy(label, SG_ID_SIZE, id);
	for (char *c = label; (c = strchr(c, '-'));)
		*c = '_';
}
