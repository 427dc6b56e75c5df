#include "core/gpu/limits.h"
#include "support.h"

#define CARD (16384 * SG_MIB)

TEST(every_way_to_write_a_size_gives_its_bytes)
{
	static const char *const texts[] = {"4G",   "4GB",  "4 GiB", "4g",  "4096M",
	                                    "4096", "4.0G", "25%",   "25 %"};
	struct sg_error error;

	for (size_t i = 0; i < SG_COUNT(texts); i++) {
		struct sg_limits limits = {0};

		assert_true(sg_limits_parse_memory(&limits, texts[i], &error));
		assert_int_equal(sg_limits_cap_bytes(&limits, CARD), CARD / 4);
	}
}

TEST(a_wrong_size_gets_its_cause)
{
	static const char *const cases[][2] = {
		{"4X", "not a size"},     {"-1G", "not a size"},
		{"1,5G", "not a size"},   {"0.25", "less than 1 MiB"},
		{"101%", "out of range"}, {"99999999999T", "too large"},
	};
	struct sg_limits limits = {0};
	struct sg_error error;

	for (size_t i = 0; i < SG_COUNT(cases); i++) {
		assert_false(sg_limits_parse_memory(&limits, cases[i][0], &error));
		assert_contains(error.text, cases[i][1]);
	}
}

TEST(the_smallest_cap_holds)
{
	struct sg_limits limits = {.memory_ppm = SG_WHOLE / 2};

	sg_limits_narrow(&limits, &(struct sg_limits){.memory_bytes = 2 * CARD});
	assert_int_equal(sg_limits_cap_bytes(&limits, CARD), CARD / 2);
	sg_limits_narrow(&limits,
	                 &(struct sg_limits){.memory_bytes = SG_MIB, .memory_ppm = SG_WHOLE});
	assert_int_equal(sg_limits_cap_bytes(&limits, CARD), SG_MIB);
}

RUN(cmocka_unit_test(every_way_to_write_a_size_gives_its_bytes),
    cmocka_unit_test(a_wrong_size_gets_its_cause), cmocka_unit_test(the_smallest_cap_holds))
