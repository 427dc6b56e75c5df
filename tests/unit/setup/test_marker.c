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

static struct sg_env_changes changes_in(char *marker, char *variable)
{
	struct sg_env_changes changes;

	sg_marker_env_changes((char *[]){marker, variable, NULL}, &changes);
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
	assert_ptr_equal(changes_in(marker, "SLURM_JOB_ID=70").scheduler, &sg_slurm);
	assert_ptr_equal(changes_in(marker, "_CONDOR_SLOT=slot1").scheduler, &sg_htcondor);
	assert_true(changes_in(marker, "SLOTGPU_GPUS=0").any);
}

/* The value ends as one that counts, whichever part of it the scheduler's row compares. */
static char *job_entry(char entry[64], const struct sg_job_variable *variable, int value)
{
	sg_format(entry, 64, "%s=%s%d", variable->name, variable->counts_from, value);
	return entry;
}

TEST(every_variable_of_every_scheduler_is_noticed_when_it_changes)
{
	char entry[64];

	for (size_t row = 0; row < SG_SCHEDULER_COUNT; row++) {
		SG_EACH_JOB_VARIABLE(i, row) {
			const struct sg_job_variable *variable =
				&sg_schedulers[row]->job_variables[i];
			SG_AUTO_FREE char *marker =
				encode((char *[]){job_entry(entry, variable, 1), NULL});

			if (changes_in(marker, entry).any)
				fail_msg("%s counts as a change from itself", entry);
			if (changes_in(marker, job_entry(entry, variable, 12)).scheduler !=
			    sg_schedulers[row])
				fail_msg("%s is not noticed as a change", entry);
			SG_FORMAT(entry, "%sX=/dir_2", variable->name);
			if (changes_in(marker, entry).any)
				fail_msg("%s is taken for %s", entry, variable->name);
		}
	}
}

TEST(every_setting_is_noticed_until_the_marker_has_it)
{
	for (int i = 0; i < SG_SETTING_COUNT; i++) {
		char entry[64];

		SG_FORMAT(entry, "%s=1", sg_setting_names[i].variable);

		SG_AUTO_FREE char *without = encode(NULL);
		SG_AUTO_FREE char *with = encode((char *[]){entry, NULL});

		assert_non_null(changes_in(without, entry).settings.value[i]);
		assert_false(changes_in(with, entry).any);
	}
}

TEST(a_marker_is_read_in_any_order_and_may_lack_an_optional_variable)
{
	char marker[] = SG_MARKER_VARIABLE "=1+SLURM_STEP_ID=0+SLURM_JOB_ID=7+end=";
	char *env[] = {"SLURM_JOB_ID=7", "SLURM_STEP_ID=0", "SLURM_TASK_PID=9", marker, NULL};
	struct sg_env_changes changes;

	sg_marker_env_changes(env, &changes);
	assert_false(changes.any);
	assert_true(changes_in(marker, "SLURMD_NODENAME=node").any);
}

RUN(cmocka_unit_test(a_marker_survives_a_round_trip_and_a_shell),
    cmocka_unit_test(a_marker_that_was_cut_short_is_refused),
    cmocka_unit_test(only_the_schedulers_own_variables_count_as_changes),
    cmocka_unit_test(every_variable_of_every_scheduler_is_noticed_when_it_changes),
    cmocka_unit_test(every_setting_is_noticed_until_the_marker_has_it),
    cmocka_unit_test(a_marker_is_read_in_any_order_and_may_lack_an_optional_variable))
