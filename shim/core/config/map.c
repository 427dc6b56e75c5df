#include "core/config/map.h"

#include <stdlib.h>
#include <string.h>

#include "core/base/ini.h"
#include "core/base/system.h"
#include "core/base/text.h"

enum { KIND_SLOT, KIND_GPU };
enum { SLOT_GPUS, SLOT_FIRST_LIMIT };
enum { GPU_DEVICE, GPU_UUID, GPU_MODEL, GPU_MEMORY, GPU_INDEX, GPU_OPENCL_INDEX, GPU_PARENT };

struct map_reader {
	struct sg_map *map;
	struct sg_map_slot *slot;
};

/* Letters, digits and those signs, one at least. */
static bool is_word(const char *text, const char *signs)
{
	for (const char *c = text; *c; c++)
		if (!sg_is_digit(*c) && (sg_lower(*c) < 'a' || sg_lower(*c) > 'z') &&
		    !strchr(signs, *c))
			return false;
	return *text;
}

struct sg_map_slot *sg_map_add(struct sg_map *map, const char *name, struct sg_error *error)
{
	if (!is_word(name, "_-.@") || strlen(name) >= SG_SLOT_NAME_SIZE) {
		sg_error_set(error,
		             "'%.80s' cannot name a slot; use up to %d letters, digits and _-.@",
		             name, SG_SLOT_NAME_SIZE - 1);
		return NULL;
	}
	if (sg_map_find(map, name)) {
		sg_error_set(error, "there are two slots named %s; rename one", name);
		return NULL;
	}
	if (HASH_COUNT(map->slots) == SG_MOST_SLOTS) {
		sg_error_set(error, "a map has at most %d slots", SG_MOST_SLOTS);
		return NULL;
	}

	struct sg_map_slot *slot = calloc(1, sizeof *slot);

	if (slot) {
		SG_COPY(slot->name, name);
		HASH_ADD_STR(map->slots, name, slot);
		if (SG_HASH_ADDED(slot))
			return slot;
	}
	free(slot);
	(void)SG_NO_MEMORY(error);
	return NULL;
}

const struct sg_map_slot *sg_map_find(const struct sg_map *map, const char *name)
{
	const struct sg_map_slot *slot;

	HASH_FIND_STR(map->slots, name, slot);
	return slot;
}

static bool begin_gpu(struct sg_gpus *inventory, const char *name, struct sg_error *error)
{
	const char *instance = sg_skip_prefix_any_case(name, "MIG-");
	char id[SG_UUID_SIZE];

	if (instance ? !is_word(instance, "-/") || !SG_FORMAT(id, "MIG-%s", instance)
	             : !sg_pci_parse(name, id))
		return SG_FAIL(error, "'%.80s' is neither a PCI address nor a MIG UUID", name);
	if (sg_gpus_find(inventory, id))
		return SG_FAIL(error, "the GPU %s is described twice; remove one", id);
	if (inventory->count == SG_MOST_RECORDED_GPUS)
		return SG_FAIL(error, "a map describes at most %d GPUs", SG_MOST_RECORDED_GPUS);

	struct sg_gpu gpu = sg_gpu_make(SG_NVIDIA, id);

	return sg_gpus_add(inventory, &gpu) || SG_NO_MEMORY(error);
}

static bool on_heading(void *context, int kind, char *name, int line, struct sg_error *error)
{
	struct map_reader *reader = context;

	if (kind == KIND_GPU)
		return begin_gpu(&reader->map->inventory, name, error);
	reader->slot = sg_map_add(reader->map, name, error);
	if (reader->slot)
		reader->slot->line = line;
	return reader->slot != NULL;
}

static bool set_slot(struct sg_map_slot *slot, int key, const char *value, int line,
                     struct sg_error *error)
{
	if (key != SLOT_GPUS)
		return sg_limits_parse(&slot->limits, key - SLOT_FIRST_LIMIT, value, error);
	slot->line = line;
	slot->gpus = strdup(value);
	return slot->gpus || SG_NO_MEMORY(error);
}

static bool set_gpu(struct sg_gpu *gpu, int key, const char *value, struct sg_error *error)
{
	switch (key) {
	case GPU_DEVICE:
		return sg_device_file_parse(value, &gpu->vendor, &gpu->minor) ||
		       SG_FAIL(error, "'%.80s' is neither /dev/nvidiaN nor /dev/dri/renderDN",
		               value);
	case GPU_UUID:
		return SG_FORMAT(gpu->uuid, "%s", value) ||
		       SG_FAIL(error, "'%.80s' is too long for a UUID", value);
	case GPU_MODEL:
		SG_COPY(gpu->model, value);
		sg_trim(gpu->model); /* it may have been cut at a blank */
		return true;
	case GPU_MEMORY:
		return sg_size_parse(value, &gpu->memory_bytes, error);
	case GPU_PARENT:
		return sg_pci_parse(value, gpu->pci) ||
		       SG_FAIL(error, "'%.80s' is not a PCI address, such as 0000:17:00.0", value);
	default:
		return sg_parse_int(value,
		                    key == GPU_INDEX ? &gpu->runtime_index : &gpu->opencl_index) ||
		       SG_FAIL(error, "'%.80s' is not an index; use a whole number from 0", value);
	}
}

static bool on_value(void *context, int kind, int key, char *value, int line,
                     struct sg_error *error)
{
	const struct map_reader *reader = context;
	const struct sg_gpus *inventory = &reader->map->inventory;

	if (kind != KIND_SLOT)
		return set_gpu(&inventory->at[inventory->count - 1], key, value, error);
	if (!set_slot(reader->slot, key, value, line, error))
		return false;
	if (!reader->map->doubt[0] && sg_limits_doubt(key - SLOT_FIRST_LIMIT, value, error))
		SG_FORMAT(reader->map->doubt, "%s:%d: %.32s %s", reader->map->path, line, value,
		          error->text);
	return true;
}

const char *sg_map_path(char *const *env)
{
	return sg_env_setting(env, "SLOTGPU_MAP") ?: "/etc/slotgpu/slots.map";
}

bool sg_map_load(struct sg_map *map, const char *path, struct sg_error *error)
{
	const char *const slot_keys[] = {"gpus", SG_LIMIT_KEYS, NULL};
	const char *const gpu_keys[] = {"device", "uuid",         "model",  "memory",
	                                "index",  "opencl_index", "parent", NULL};
	const struct sg_ini_format format = {
		.version = SG_MAP_VERSION,
		.kinds = (const char *const[]){"slot", "gpu", NULL},
		.top_keys = (const char *const[]){"version", NULL},
		.kind_keys = (const char *const *const[]){slot_keys, gpu_keys},
		.on_heading = on_heading,
		.on_value = on_value,
	};
	struct map_reader reader = {.map = map};

	map->path = path;
	return sg_ini_load(&format, &reader, path, &map->exists, error);
}

void sg_map_free(struct sg_map *map)
{
	for (const struct sg_map_slot *slot = map->slots; slot; slot = slot->hh.next)
		free(slot->gpus);
	SG_HASH_FREE(map->slots);
	sg_gpus_free(&map->inventory);
}

static void complete_card(struct sg_gpu *live, const struct sg_gpu *recorded)
{
	if (!sg_gpu_has_same_kind_of_file(live, recorded) ||
	    (live->uuid[0] && !sg_same_word(live->uuid, recorded->uuid)))
		return; /* the card was replaced */
	if (live->minor == SG_UNKNOWN)
		live->minor = recorded->minor;
	if (!live->memory_bytes)
		live->memory_bytes = recorded->memory_bytes;
	if (recorded->model[0])
		SG_COPY(live->model, recorded->model);
	if (!live->uuid[0])
		SG_COPY(live->uuid, recorded->uuid);
}

bool sg_map_complete_node(const struct sg_map *map, struct sg_gpus *node)
{
	SG_EACH_GPU(recorded, &map->inventory) {
		struct sg_gpu *card = sg_gpus_find(node, recorded->pci);

		if (card && !sg_gpu_is_mig(recorded)) {
			complete_card(card, recorded);
		} else if (card && !sg_gpus_find(node, recorded->id)) {
			struct sg_gpu instance = *recorded;

			instance.minor = card->minor;
			instance.numa_node = card->numa_node;
			if (!sg_gpus_add(node, &instance))
				return false;
		}
	}
	return true;
}
