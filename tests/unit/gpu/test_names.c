#include "core/gpu/names.h"
#include "support.h"

static struct sg_error error;
static int shares;

static const char *resolve(const struct sg_scope *scope, const char *list, unsigned flags)
{
	struct sg_gpus found = {0};
	bool ok = sg_names_resolve(scope, list, flags, &found, &shares, &error);
	const char *result = ok ? buses(&found) : error.text;

	sg_gpus_free(&found);
	return result;
}

TEST(every_spelling_names_its_card)
{
	static const char *const cases[][2] = {
		{"3,1", "31"},     {"1-3", "123"},        {" 2 , 0 ", "20"},
		{"nvidia:1", "1"}, {"12:00.0", "2"},      {"00000000:12:00.0", "2"},
		{"gpu-AA3", "3"},  {"/dev/nvidia3", "0"}, {"CUDA1", "1"},
		{"OCL2", "2"},     {"none", ""},          {"10000", ""},
	};
	struct sg_gpus node = four_gpus(SG_NVIDIA);

	for (size_t i = 0; i < SG_COUNT(cases); i++)
		assert_string_equal(resolve(&(struct sg_scope){.gpus = &node}, cases[i][0], 0),
		                    cases[i][1]);
}

TEST(a_wrong_name_gets_its_cause)
{
	static const char *const cases[][2] = {
		{"4", "which has 4, numbered from 0"},
		{"amd:0", "no such GPU"},
		{"1,1", "named twice"},
		{"GPU-aa", "matches GPU-aa00000000000000 at 0000:10:00.0, GPU-aa1"},
		{"99:00.0", "no GPU at 0000:99:00.0"},
		{"first", "does not name a GPU"},
		{",", "is empty"},
		{"opencl:pocl", "opencl:PLATFORM:N"},
		{"0,opencl:pocl:0", "one vendor"},
	};
	struct sg_gpus node = four_gpus(SG_NVIDIA);

	for (size_t i = 0; i < SG_COUNT(cases); i++)
		assert_contains(resolve(&(struct sg_scope){.gpus = &node}, cases[i][0], 0),
		                cases[i][1]);
}

TEST(a_scheduler_may_repeat_a_card_as_shares)
{
	struct sg_gpus node = four_gpus(SG_NVIDIA);

	assert_string_equal(
		resolve(&(struct sg_scope){.gpus = &node}, "CUDA1, CUDA0, CUDA1", SG_NAMES_SHARES),
		"10");
	assert_int_equal(shares, 2);
}

TEST(slurm_counts_device_files)
{
	struct sg_gpus node = four_gpus(SG_AMD);

	assert_string_equal(resolve(&(struct sg_scope){.gpus = &node}, "0,1", SG_NAMES_SLURM),
	                    "32");
}

TEST(in_a_job_numbers_count_its_own_gpus)
{
	struct sg_gpus job = {four_gpus(SG_NVIDIA).at + 2, 2};
	struct sg_scope scope = {.gpus = &job, .is_job = true};

	assert_string_equal(resolve(&scope, "1,0", 0), "32");
	assert_contains(resolve(&scope, "2", 0), "in this job");
}

RUN(cmocka_unit_test(every_spelling_names_its_card), cmocka_unit_test(a_wrong_name_gets_its_cause),
    cmocka_unit_test(a_scheduler_may_repeat_a_card_as_shares),
    cmocka_unit_test(slurm_counts_device_files),
    cmocka_unit_test(in_a_job_numbers_count_its_own_gpus))
