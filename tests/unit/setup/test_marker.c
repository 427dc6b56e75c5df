#include "core/setup/marker.h"
#include "support.h"

static char *encode(char *const *env)
{
	struct sg_marker marker = {
		.policy = {.guard = SG_GUARD_FOLD,
	                   .context_bytes = {true, 0},
	                   .full_wait_seconds = {true, 9}},
		.slot = {.name = "slot1", .gpus = four_gpus(SG_AMD), .limits.memory_ppm = 250000},
		.job = "a+b=c $(d)\n",
	};

	return sg_marker_encode(&marker, env);
}

static struct sg_env_changes changes_in(char *marker, char *word)
{
	struct sg_env_changes changes;

	sg_marker_env_changes((char *[]){marker, word, NULL}, &changes);
	return changes;
}

TEST(a_marker_survives_a_round_trip_and_a_shell)
{
	SG_AUTO_FREE char *text = encode(NULL);
	struct sg_marker marker;

	assert_null(strpbrk(text, " \n$()'\"#,"));
	assert_true(sg_marker_decode(&marker, strchr(text, '=') + 1));
	assert_string_equal(marker.job, "a+b=c $(d)\n");
	assert_string_equal(buses(&marker.slot.gpus), "0123");
	assert_string_equal(marker.slot.gpus.at[2].model, four_gpus(SG_AMD).at[2].model);
	assert_int_equal(marker.slot.limits.memory_ppm, 250000);
	assert_int_equal(marker.policy.guard, SG_GUARD_FOLD);
	assert_int_equal(sg_amount_or(marker.policy.context_bytes, 1), 0);
	assert_int_equal(sg_amount_or(marker.policy.full_wait_seconds, 1), 9);
	sg_marker_free(&marker);
}

TEST(a_marker_that_was_cut_short_is_refused)
{
	SG_AUTO_FREE char *text = encode(NULL);
	char *value = strchr(text, '=') + 1;

	for (size_t length = strlen(value); length--;) {
		struct sg_marker marker;

		value[length] = '\0';
		assert_false(sg_marker_decode(&marker, value));
		sg_marker_free(&marker);
	}
}

TEST(only_the_schedulers_own_variables_count_as_changes)
{
	SG_AUTO_FREE char *marker = encode((char *[]){"SLURM_JOB_ID=7", NULL});

	assert_false(changes_in(marker, "SLURM_JOB_ID=7").any);
	assert_false(changes_in(marker, NULL).any);
	assert_int_equal(changes_in(marker, "SLURM_JOB_ID=70").scheduler, SG_SLURM);
	assert_int_equal(changes_in(marker, "_CONDOR_SLOT=slot1").scheduler, SG_HTCONDOR);
	assert_true(changes_in(marker, "SLOTGPU_GPUS=0").any);
}

RUN(cmocka_unit_test(a_marker_survives_a_round_trip_and_a_shell),
    cmocka_unit_test(a_marker_that_was_cut_short_is_refused),
    cmocka_unit_test(only_the_schedulers_own_variables_count_as_changes))
