#include "core/gpu/visibility.h"
#include "support.h"

static const char *seen(enum sg_vendor vendor, enum sg_variable variable, const char *value,
                        bool fold)
{
	static char text[SG_MAX_GPUS + 2];
	struct sg_gpus slot = four_gpus(vendor);
	struct sg_variables own = {0};
	struct sg_visible visible;

	own.value[variable] = value;
	sg_visibility_resolve(&slot, &own, SG_READ_RUNTIME, fold, &visible);
	for (int i = 0; i < visible.program.count; i++)
		text[i] = (char)('0' + visible.program.at[i]);
	text[visible.program.count] = '\0';
	return text;
}

TEST(each_runtimes_own_reading_is_kept)
{
	/* The value, and what libcuda, ROCr and HIP make of it. */
	static const char *const cases[][4] = {
		{"2,0", "20", "20", "20"},
		{"1,9,2", "1", "1", "1"},
		{"1,1,2", "11", "1", "12"},
		{"1, 2", "12", "12", "1"},
		{"01", "1", "1", ""},
		{"1gpu2", "1", "", ""},
		{"", "", "", ""},
		{"-1", "", "", ""},
		{"GPU-aa2", "2", "2", "2"},
		{"GPU-aa", "", "", "0"},
		{"0,GPU-aa2", "0", "02", "02"},
	};

	for (size_t i = 0; i < SG_COUNT(cases); i++) {
		assert_string_equal(seen(SG_NVIDIA, SG_CUDA_VISIBLE, cases[i][0], false),
		                    cases[i][1]);
		assert_string_equal(seen(SG_AMD, SG_ROCR_VISIBLE, cases[i][0], false), cases[i][2]);
		assert_string_equal(seen(SG_AMD, SG_HIP_VISIBLE, cases[i][0], false), cases[i][3]);
	}
}

TEST(fold_wraps_numbers_and_drops_repeats)
{
	assert_string_equal(seen(SG_NVIDIA, SG_CUDA_VISIBLE, "6,7,2,4", true), "230");
	assert_string_equal(seen(SG_NVIDIA, SG_CUDA_VISIBLE, "GPU-aa0,GPU-ff", true), "01");
}

RUN(cmocka_unit_test(each_runtimes_own_reading_is_kept),
    cmocka_unit_test(fold_wraps_numbers_and_drops_repeats))
