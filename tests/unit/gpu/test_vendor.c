/* Each test runs over the whole table, so it covers a new row too. */
#include "core/gpu/export.h"
#include "core/gpu/names.h"
#include "support.h"

/* C lets a string fill an array without its terminator. */
#define assert_ends(array) assert_int_equal((array)[sizeof(array) - 1], '\0')

/* Four cards of each vendor, each with an address and a device file of its own. */
static struct sg_gpus node_of_all_vendors(void)
{
	static struct sg_gpu storage[4 * SG_VENDOR_COUNT];
	struct sg_gpus node = {storage, 0};
	char pci[SG_PCI_SIZE];

	SG_EACH_VENDOR(vendor) {
		for (int i = 0; i < 4; i++, node.count++) {
			SG_FORMAT(pci, "0000:%x%d:00.0", vendor + 1, i);
			storage[node.count] = sg_gpu_make(vendor, pci);
			storage[node.count].number = storage[node.count].minor = node.count;
			storage[node.count].runtime_index = 3 - i;
		}
	}
	return node;
}

static void assert_names(const struct sg_gpus *node, const char *name, const struct sg_gpu *gpu)
{
	struct sg_gpus found = {0};
	struct sg_error error;

	if (!sg_names_resolve(&(struct sg_scope){.gpus = node}, name, 0, &found, NULL, &error))
		fail_msg("%s", error.text);
	assert_string_equal(found.at[0].id, gpu->id);
	sg_gpus_free(&found);
}

TEST(each_vendors_names_pick_its_own_cards)
{
	struct sg_gpus node = node_of_all_vendors();
	char name[SG_DEVICE_FILE_SIZE];

	SG_EACH_GPU(gpu, &node) {
		SG_FORMAT(name, "%s:%d", sg_vendor(gpu->vendor)->word, gpu->number % 4);
		assert_names(&node, name, gpu);
		SG_FORMAT(name, "%s%d", sg_vendor(gpu->vendor)->index_prefix, gpu->runtime_index);
		assert_names(&node, name, gpu);
		sg_gpu_device_file(gpu, name);
		assert_names(&node, name, gpu);
	}
}

TEST(each_vendors_runtime_reads_the_exported_indices_as_the_whole_slot)
{
	SG_EACH_VENDOR(vendor) {
		struct sg_gpus node = four_gpus(vendor), slot = {node.at + 1, 2};
		struct sg_variables exported;
		struct sg_visible visible;

		assert_true(sg_export_variables(&slot, &node, SG_EXPORT_INDICES, &exported));
		sg_visibility_resolve(&node, &exported, SG_READ_RUNTIME, false, &visible);
		assert_int_equal(visible.program.count, slot.count);
		sg_export_free(&exported);
	}
}

TEST(the_numbers_in_running_jobs_keep_their_meaning)
{
	assert_int_equal(sg_vendor(SG_NVIDIA)->marker_number, 0);
	assert_int_equal(sg_vendor(SG_AMD)->marker_number, 1);
	assert_int_equal(sg_vendor(SG_OPENCL)->marker_number, 2);
	for (enum sg_vendor vendor = 0; vendor < SG_VENDOR_COUNT; vendor++)
		for (enum sg_vendor earlier = 0; earlier < vendor; earlier++)
			assert_int_not_equal(sg_vendor(vendor)->marker_number,
			                     sg_vendor(earlier)->marker_number);
}

TEST(all_text_in_the_rows_is_terminated)
{
	for (enum sg_vendor vendor = 0; vendor < SG_VENDOR_COUNT; vendor++) {
		const struct sg_vendor_row *row = sg_vendor(vendor);

		assert_ends(row->word);
		assert_ends(row->title);
		assert_ends(row->index_prefix);
		assert_ends(row->pci_vendor);
		assert_ends(row->device_file_stem);
		assert_ends(row->runtime_library);
		assert_ends(row->opencl_library);
		for (int i = 0; i < SG_MOST_SHARED_FILES; i++)
			assert_ends(row->shared_files[i]);
		for (int i = 0; i < SG_MOST_TRACED_PREFIXES; i++)
			assert_ends(row->traced_prefixes[i]);
	}
}

RUN(cmocka_unit_test(each_vendors_names_pick_its_own_cards),
    cmocka_unit_test(each_vendors_runtime_reads_the_exported_indices_as_the_whole_slot),
    cmocka_unit_test(the_numbers_in_running_jobs_keep_their_meaning),
    cmocka_unit_test(all_text_in_the_rows_is_terminated))
