/* Seeded random maps, written and read again. */
#include "core/config/map.h"
#include "map/format.h"
#include "support.h"

#define MAPS 500

static uint64_t seed;

static void draw_text(char *text, size_t size, const char *letters)
{
	size_t length = 1 + draw(&seed, size - 1);

	for (size_t i = 0; i < length; i++)
		text[i] = letters[draw(&seed, strlen(letters))];
	text[length] = '\0';
}

/* With every character that the syntax gives a meaning. */
static void draw_value(char *text, size_t size)
{
	draw_text(text, size, "ab9 \t#;'\"=[]%\\,");
	text[0] = text[strlen(text) - 1] = "x#;'\""[draw(&seed, 5)];
}

static uint64_t draw_size(void)
{
	return (SG_MIB + draw(&seed, 4096) * (draw(&seed, 2) ? 1 : SG_MIB)) << draw(&seed, 24);
}

static uint32_t draw_or_zero(uint32_t most)
{
	return draw(&seed, 2) ? 1 + (uint32_t)draw(&seed, most) : 0;
}

static void draw_slot(struct sg_map *map)
{
	char name[SG_SLOT_NAME_SIZE], gpus[40];
	struct sg_error error;

	draw_text(name, sizeof name, "azAZ09_-.@");
	draw_value(gpus, sizeof gpus);

	struct sg_map_slot *slot = sg_map_add(map, name, &error);

	if (!slot)
		return;
	slot->gpus = draw(&seed, 4) ? strdup(gpus) : NULL;
	slot->limits.memory_ppm = draw_or_zero(SG_WHOLE);
	slot->limits.memory_bytes = slot->limits.memory_ppm || draw(&seed, 2) ? 0 : draw_size();
	slot->limits.weight = draw_or_zero(SG_HEAVIEST_WEIGHT);
	slot->limits.time_ppm = draw_or_zero(SG_WHOLE);
}

static void draw_gpu(struct sg_gpus *gpus)
{
	char id[SG_ID_SIZE], pci[SG_PCI_SIZE];
	bool is_mig = !draw(&seed, 4);

	sg_pci_format(draw_or_zero(0xfffff), (unsigned)(draw(&seed, 256) << 8) + gpus->count, pci);
	SG_FORMAT(id, "MIG-%08x-%d", draw_or_zero(UINT32_MAX), gpus->count);

	struct sg_gpu gpu =
		sg_gpu_make(!is_mig && draw(&seed, 2) ? SG_AMD : SG_NVIDIA, is_mig ? id : pci);

	SG_COPY(gpu.pci, pci);
	if (!is_mig) {
		gpu.minor = (int)draw(&seed, 300);
		draw_value(gpu.uuid, sizeof gpu.uuid);
	}
	draw_value(gpu.model, sizeof gpu.model);
	gpu.memory_bytes = draw(&seed, 2) ? draw_size() : 0;
	gpu.runtime_index = (int)draw_or_zero(300) - 1;
	gpu.opencl_index = (int)draw_or_zero(300) - 1;
	assert_true(sg_gpus_add(gpus, &gpu));
}

#define assert_same_number(field) assert_int_equal(read->field, written->field)
#define assert_same_text(field) assert_string_equal(read->field, written->field)

static void assert_same_slots(const struct sg_map_slot *read, const struct sg_map_slot *written)
{
	for (; read && written; read = read->hh.next, written = written->hh.next) {
		assert_same_text(name);
		assert_string_equal(read->gpus ?: "", written->gpus ?: "");
		assert_same_number(limits.memory_bytes);
		assert_same_number(limits.memory_ppm);
		assert_same_number(limits.weight);
		assert_same_number(limits.time_ppm);
	}
	assert_true(!read && !written);
}

static void assert_same_gpu(const struct sg_gpu *read, const struct sg_gpu *written)
{
	assert_same_text(id);
	assert_same_text(pci);
	assert_same_text(uuid);
	assert_same_text(model);
	assert_same_number(vendor);
	assert_same_number(minor);
	assert_same_number(memory_bytes);
	assert_same_number(runtime_index);
	assert_same_number(opencl_index);
}

TEST(any_map_reads_back_as_it_was_written)
{
	for (int round = 0; round < MAPS; round++) {
		struct sg_map written = {0}, read = {0};
		struct sg_error error;

		seed = (uint64_t)round;
		for (uint64_t i = draw(&seed, 8); i; i--)
			draw_slot(&written);
		for (uint64_t i = draw(&seed, 8); i; i--)
			draw_gpu(&written.inventory);

		SG_AUTO_FREE char *text = sg_map_format(&written);

		if (!sg_map_load(&read, write_file("map", text), &error))
			fail_msg("seed %d: %s in\n%s", round, error.text, text);
		assert_same_slots(read.slots, written.slots);
		assert_int_equal(read.inventory.count, written.inventory.count);
		SG_EACH_GPU(gpu, &written.inventory)
			assert_same_gpu(&read.inventory.at[gpu - written.inventory.at], gpu);
		sg_map_free(&written);
		sg_map_free(&read);
	}
}

RUN(cmocka_unit_test(any_map_reads_back_as_it_was_written))
