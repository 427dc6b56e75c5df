#include "map/format.h"

#include <string.h>

#include "core/base/plain_text.h"
#include "core/base/system.h"
#include "core/base/text.h"
#include "util/amount.h"

/* Writes nothing for an empty value. */
static void write_text(struct sg_buffer *out, const char *key, const char *value)
{
	const char *quote = "", *stops = "\r\n";

	if (!value || !*value)
		return;
	if (strchr(value, '"'))
		quote = "'", stops = "\r\n'";
	else if (strpbrk(value, "#;'"))
		quote = "\"";
	sg_buffer_add(out, "%s = %s", key, quote);
	while (*value) {
		int length = (int)sg_min(strcspn(value, stops), sg_utf8_length(value));

		sg_buffer_add(out, "%.*s", length, value);
		value += length;

		/* As in a shell, one kind of quotation mark is written between the other. */
		if (*value == '\'')
			sg_buffer_add(out, "'\"'\"'");
		else if (*value) /* a line's end, or a byte that is not UTF-8 */
			sg_buffer_add(out, sg_is_space(*value) ? " " : "?");
		value += *value != '\0';
	}
	sg_buffer_add(out, "%s\n", quote);
}

static void write_size(struct sg_buffer *out, const char *key, uint64_t bytes)
{
	char amount[SG_AMOUNT_SIZE];

	sg_size_format(bytes, amount);
	write_text(out, key, bytes ? amount : NULL);
}

static void write_percent(struct sg_buffer *out, const char *key, uint32_t ppm)
{
	char amount[SG_AMOUNT_SIZE];

	sg_percent_format(ppm, amount);
	write_text(out, key, ppm ? amount : NULL);
}

static void write_slot(struct sg_buffer *out, const struct sg_map_slot *slot)
{
	sg_buffer_add(out, "\n[slot %s]\n", slot->name);
	write_text(out, "gpus", slot->gpus);
	write_size(out, "memory", slot->limits.memory_bytes);
	write_percent(out, "memory", slot->limits.memory_ppm);
	if (slot->limits.weight)
		sg_buffer_add(out, "weight = %u\n", slot->limits.weight);
	write_percent(out, "limit", slot->limits.time_ppm);
	write_text(out, "class", sg_limits_are_backfill(&slot->limits) ? "backfill" : NULL);
}

static void write_gpu(struct sg_buffer *out, const struct sg_gpu *gpu)
{
	char device[SG_DEVICE_FILE_SIZE];

	sg_gpu_device_file(gpu, device);
	sg_buffer_add(out, "\n[gpu %s]\n", gpu->id);
	if (sg_gpu_is_mig(gpu)) {
		write_text(out, "parent", gpu->pci);
	} else {
		write_text(out, "device", device);
		write_text(out, "uuid", gpu->uuid);
	}
	write_text(out, "model", gpu->model);
	write_size(out, "memory", gpu->memory_bytes);
	if (gpu->runtime_index != SG_UNKNOWN)
		sg_buffer_add(out, "index = %d\n", gpu->runtime_index);
	if (gpu->opencl_index != SG_UNKNOWN)
		sg_buffer_add(out, "opencl_index = %d\n", gpu->opencl_index);
}

char *sg_map_format(const struct sg_map *map)
{
	struct sg_buffer out = {0};

	sg_buffer_add(&out,
	              "# Which GPUs each slot has. After an edit, run: slotgpu map --check FILE\n"
	              "version = %d\n",
	              SG_MAP_VERSION);
	for (const struct sg_map_slot *slot = map->slots; slot; slot = slot->hh.next)
		write_slot(&out, slot);
	if (map->inventory.count)
		sg_buffer_add(&out,
		              "\n# The node as it was. A scheduler's indices refer to these, so "
		              "a lost card shifts nobody.\n");
	SG_EACH_GPU(gpu, &map->inventory)
		write_gpu(&out, gpu);
	return sg_buffer_take(&out);
}
