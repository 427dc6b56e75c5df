#include "map/import.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "core/base/array.h"
#include "core/base/plain_text.h"
#include "core/base/system.h"
#include "core/base/text.h"
#include "util/cli.h"
#include "util/layout.h"

char *sg_import_line(char **text, int *number)
{
	for (char *line; ++*number, (line = sg_strsep(text, "\n"));) {
		line = sg_trim(line);
		if (*line && *line != '#')
			return line;
	}
	return NULL;
}

/*
 * A GPU that this node has gets its stable name. Any other keeps the file's. Its vendor serves only
 * to group it, and only a device file tells it, so all the rest are put in one group.
 */
static struct sg_gpu identify(struct sg_import *import, const char *name)
{
	SG_AUTO_GPUS struct sg_gpus found = {0};
	struct sg_error unused;
	struct sg_gpu gpu = sg_gpu_make(SG_NVIDIA, name);

	if (sg_names_resolve(import->node, name, 0, &found, NULL, &unused) && found.count == 1) {
		gpu = found.at[0];
	} else {
		if (!import->is_foreign)
			sg_complain(
				"%s is not on this node; check the map on its own node with `slotgpu map --check`",
				name);
		import->is_foreign = true;
		sg_device_file_parse(name, &gpu.vendor, &gpu.minor);
	}
	gpu.shares = 0;
	return gpu;
}

bool sg_import_share(struct sg_import *import, const char *name, struct sg_error *error)
{
	if (!*name || strlen(name) >= SG_UUID_SIZE ||
	    name[strspn(name,
	                "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789:./_-")])
		return SG_FAIL(error, "'%.80s' does not name a GPU", name);
	if (import->share_count == SG_MOST_SLOTS)
		return SG_FAIL(error, "that would make more than %d slots", SG_MOST_SLOTS);

	struct sg_gpu named = identify(import, name), *gpu = sg_gpus_find(&import->gpus, named.id);

	if (!gpu && import->gpus.count == SG_MOST_RECORDED_GPUS)
		return SG_FAIL(error, "a map describes at most %d GPUs", SG_MOST_RECORDED_GPUS);
	if (!gpu)
		sg_gpus_append(&import->gpus, &named);
	gpu = gpu ?: &import->gpus.at[import->gpus.count - 1];
	gpu->shares++;
	import->order = sg_or_die(sg_array_grow(import->order, import->share_count, sizeof(int)));
	import->order[import->share_count++] = (int)(gpu - import->gpus.at);
	return true;
}

void sg_import_describe(struct sg_import *import, const char *pci, const char *uuid)
{
	struct sg_gpu *gpu = &import->gpus.at[import->order[import->share_count - 1]];

	if (!gpu->pci[0])
		sg_pci_parse(pci, gpu->pci);
	if (!gpu->uuid[0])
		SG_COPY(gpu->uuid, uuid);
}

/* Older drivers name an instance MIG-GPU-<its card's UUID>/N/M. */
static bool has_instance(const struct sg_gpus *gpus, const struct sg_gpu *card)
{
	SG_EACH_GPU(gpu, gpus) {
		if (!sg_gpu_is_mig(gpu) || sg_gpu_is_mig(card))
			continue;
		if ((card->pci[0] && strcmp(gpu->pci, card->pci) == 0) ||
		    (sg_skip_prefix(gpu->id, "MIG-GPU-") &&
		     sg_uuid_starts_with(gpu->id + strlen("MIG-"), card->uuid)))
			return true;
	}
	return false;
}

/* Where the file lists only the card, each of its shares is one of each of its instances here. */
static bool add_unlisted_instances(struct sg_import *import, struct sg_error *error)
{
	for (int i = 0, listed = import->gpus.count; i < listed; i++) {
		struct sg_gpu card = import->gpus.at[i];

		if (!has_instance(import->node->gpus, &card) || has_instance(&import->gpus, &card))
			continue;
		SG_EACH_GPU(gpu, import->node->gpus)
			for (int share = 0; share < card.shares && sg_gpu_is_mig(gpu) &&
			                    strcmp(gpu->pci, card.pci) == 0;
			     share++)
				if (!sg_import_share(import, gpu->id, error))
					return false;
	}
	return true;
}

/* A card that is split into MIG instances counts only through them. */
static void drop_split_cards(struct sg_import *import)
{
	SG_AUTO_FREE int *places =
		sg_or_die(calloc((size_t)import->gpus.count + 1, sizeof *places));
	struct sg_gpus kept = {0};
	int share_count = 0;

	SG_EACH_GPU(gpu, &import->gpus) {
		bool is_split = has_instance(&import->gpus, gpu);

		places[gpu - import->gpus.at] = is_split ? SG_UNKNOWN : kept.count;
		if (!is_split)
			sg_gpus_append(&kept, gpu);
	}
	for (int i = 0; i < import->share_count; i++)
		if (places[import->order[i]] != SG_UNKNOWN)
			import->order[share_count++] = places[import->order[i]];
	sg_gpus_free(&import->gpus);
	import->gpus = kept;
	import->share_count = share_count;
}

static const struct sg_import_format *recognise(const char *text)
{
	static const struct sg_import_format *const formats[] = {
		&sg_discovery_format, &sg_nvidia_smi_format, &sg_gres_format};
	SG_AUTO_FREE char *copy = sg_or_die(strdup(text));
	char *rest = copy;
	int number = 0;

	for (const char *line; (line = sg_import_line(&rest, &number));)
		for (size_t i = 0; i < SG_COUNT(formats); i++)
			if (formats[i]->knows_line(line))
				return formats[i];
	return NULL;
}

bool sg_import_file(struct sg_import *import, const char *path, struct sg_error *error)
{
	bool is_input = strcmp(path, "-") == 0;
	size_t size;
	SG_AUTO_FREE char *bytes = sg_read_file(is_input ? "/dev/stdin" : path, &size);

	import->source = is_input ? "standard input" : path;
	if (!bytes)
		return SG_FAIL(error, "cannot read %s: %s", import->source, strerror(errno));

	SG_AUTO_FREE char *text = sg_plain_text(path, bytes, size, error);

	if (sg_wide_encoding(bytes, size))
		return SG_FAIL_IN(error, "%s: ", import->source);

	const struct sg_import_format *format = text ? recognise(text) : NULL;

	if (!format)
		return SG_FAIL(
			error,
			"%s is not the output of condor_gpu_discovery (DetectedGPUs=...) or of nvidia-smi -L "
			"(GPU 0: ...), nor a gres.conf (Name=gpu File=...)",
			import->source);
	if (!format->parse(import, text, error) || !add_unlisted_instances(import, error))
		return false;
	drop_split_cards(import);
	return import->share_count || SG_FAIL(error, "%s lists no GPU", import->source);
}

void sg_import_free(struct sg_import *import)
{
	sg_gpus_free(&import->gpus);
	free(import->order);
}

bool sg_import_add_slots(const struct sg_import *import, struct sg_map *map, struct sg_error *error)
{
	for (int i = 0; i < import->share_count; i++) {
		struct sg_gpu *gpu = &import->gpus.at[import->order[i]];

		if (!sg_layout_add_share(map, &(struct sg_gpus){gpu, 1}, gpu->shares,
		                         import->divides_memory, error))
			return false;
	}
	return true;
}
