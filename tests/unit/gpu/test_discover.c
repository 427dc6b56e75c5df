#include "core/gpu/discover.h"
#include "support.h"

#define NODES "sys/devices/virtual/kfd/kfd/topology/nodes/"
#define PARTITION(location, minor)                                                             \
	"simd_count 152\ngfx_target_version 90402\ndomain 1\nunique_id 18446744073709551615\n" \
	"location_id " #location "\ndrm_render_minor " #minor "\n"

TEST(partitions_and_unstarted_cards_are_told_apart)
{
	struct sg_gpus gpus = {0};

	write_file(NODES "0/properties", "simd_count 0\n");
	write_file(NODES "1/properties", PARTITION(2561, 129));
	write_file(NODES "2/properties", PARTITION(2560, 128));
	write_file("proc/driver/nvidia/gpus/0000:3B:00.0/information",
	           "Model: \t\t Tesla\nGPU UUID: \t GPU-?\?\?\?\nDevice Minor: \t 5\n");
	write_file("proc/driver/nvidia/gpus/0000:4b:00.0/information", "GPU Excluded:\t Yes\n");
	assert_true(sg_discover(scratch(), &gpus));

	assert_int_equal(gpus.count, 3);
	assert_string_equal(gpus.at[0].id, "0000:3b:00.0");
	assert_string_equal(gpus.at[0].uuid, "");
	assert_int_equal(gpus.at[0].minor, 5);
	assert_string_equal(gpus.at[2].id, "0001:0a:00.1");
	assert_string_equal(gpus.at[2].model, "AMD gfx942");
	assert_string_equal(gpus.at[2].uuid, "GPU-ffffffffffffffff");
	assert_false(sg_gpu_has_own_uuid(&gpus.at[2]));
	assert_int_equal(gpus.at[2].runtime_index, 0);
	sg_gpus_free(&gpus);
}

RUN(cmocka_unit_test(partitions_and_unstarted_cards_are_told_apart))
