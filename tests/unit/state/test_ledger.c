#include <signal.h>
#include <sys/wait.h>
#include <unistd.h>

#include "core/state/ledger_enter.h"
#include "records/ledger_copy.h"
#include "support.h"

static struct sg_error error;
static char path[PATH_MAX];

static struct sg_ledger *enter(const char *job)
{
	struct sg_ledger_identity identity = {.attempt = 1, .gpu_capacity = 2};

	SG_COPY(identity.job, job);
	sg_boot_id(identity.boot_id);
	return sg_ledger_enter(scratch(), &identity, false, path, &error);
}

static bool has_ended(void)
{
	struct sg_ledger_copy copy;

	assert_true(sg_ledger_read(path, &copy, &error));
	free(copy.ledger);
	return copy.has_ended;
}

TEST(a_job_lasts_while_a_member_lives)
{
	struct sg_ledger *ledger = enter("member");
	int status;

	assert_false(has_ended());
	ledger->first_processes[0].start_ticks++; /* as if its pid had been reused */
	assert_true(has_ended());

	pid_t child = fork();

	if (child == 0)
		_exit(sg_ledger_join(path, ledger).record == 0 && raise(SIGSTOP));
	waitpid(child, &status, WUNTRACED);
	assert_false(has_ended());
	kill(child, SIGKILL);
	waitpid(child, &status, 0);
	assert_true(has_ended());
}

TEST(processes_of_a_job_share_each_gpus_entry)
{
	struct sg_ledger *one = enter("shared"), *other = enter("shared");
	struct sg_gpus gpus = four_gpus(SG_AMD);

	sg_ledger_gpu(one, &gpus.at[3], 1)->methods = SG_EVENTS;
	assert_int_equal(sg_ledger_gpu(other, &gpus.at[0], 1)->methods, 0);
	assert_int_equal(sg_ledger_gpu(other, &gpus.at[3], 1)->methods, SG_EVENTS);
	assert_null(sg_ledger_gpu(other, &gpus.at[1], 1));
}

TEST(a_ledger_of_another_version_or_size_is_refused)
{
	struct sg_ledger *ledger = enter("version");

	ledger->version++;
	assert_null(sg_ledger_map(path, &error));
	assert_contains(error.text, "it is version 3");
	ledger->version--;
	ledger->identity.gpu_capacity++;
	assert_null(sg_ledger_map(path, &error));
	assert_contains(error.text, "its size is wrong");
}

TEST(nobody_enters_a_closed_ledger)
{
	struct sg_ledger *ledger = enter("closed");
	struct sg_ledger_copy copy;

	ledger->first_processes[0].start_ticks++;
	assert_true(sg_ledger_read(path, &copy, &error));
	assert_true(sg_ledger_close(path, &copy, &error) && copy.has_ended);
	assert_int_not_equal(enter("closed")->identity.run, ledger->identity.run);
	free(copy.ledger);
}

TEST(a_step_that_enters_just_before_the_closing_keeps_the_ledger_open)
{
	struct sg_ledger *ledger = enter("stepping");
	struct sg_ledger_copy copy;

	ledger->first_processes[0].start_ticks++;
	assert_true(sg_ledger_read(path, &copy, &error) && copy.has_ended);
	enter("stepping");
	assert_true(sg_ledger_close(path, &copy, &error));
	assert_false(copy.has_ended);
	assert_int_equal(enter("stepping")->identity.run, ledger->identity.run);
	free(copy.ledger);
}

TEST(a_mapping_of_a_file_that_was_cut_short_is_told_without_a_fault)
{
	struct sg_ledger *ledger = enter("cut");
	struct sg_ledger_identity identity = ledger->identity;

	assert_true(sg_ledger_is_intact(ledger, SG_LEDGER_VERSION, &identity));
	assert_int_equal(truncate(path, sizeof *ledger), 0);
	assert_false(sg_ledger_is_intact(ledger, SG_LEDGER_VERSION, &identity));
	assert_int_equal(truncate(path, 0), 0);
	assert_false(sg_ledger_is_intact(ledger, SG_LEDGER_VERSION, &identity));
}

RUN(cmocka_unit_test(nobody_enters_a_closed_ledger),
    cmocka_unit_test(a_step_that_enters_just_before_the_closing_keeps_the_ledger_open),
    cmocka_unit_test(a_mapping_of_a_file_that_was_cut_short_is_told_without_a_fault),
    cmocka_unit_test(a_job_lasts_while_a_member_lives),
    cmocka_unit_test(processes_of_a_job_share_each_gpus_entry),
    cmocka_unit_test(a_ledger_of_another_version_or_size_is_refused))
