/* A job with as many GPU processes as it may have. */
#include <signal.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "core/state/ledger_enter.h"
#include "support.h"

#define PROCESSES 1024

static char path[PATH_MAX];
static struct sg_ledger *ledger;

/* A process that takes a record and a page, and stays. It gives 0 if it found no record. */
static pid_t start_member(void)
{
	pid_t child = fork();
	int status;

	assert_true(child >= 0);
	if (child == 0) {
		int record = sg_ledger_join(path, ledger).record;

		prctl(PR_SET_PDEATHSIG, SIGKILL);
		if (record != SG_UNKNOWN) {
			ledger->gpus[0].memory.pages[record]++;
			raise(SIGSTOP);
		}
		_exit(0);
	}
	waitpid(child, &status, WUNTRACED);
	return WIFSTOPPED(status) ? child : 0;
}

static void end_member(pid_t member)
{
	kill(member, SIGKILL);
	waitpid(member, NULL, 0);
}

static uint64_t pages(void)
{
	sg_ledger_reap(path, ledger, SG_UNKNOWN);
	return sg_memory_counters_sum(&ledger->gpus[0].memory, ledger->record_count);
}

TEST(each_of_1024_processes_counts_and_further_ones_share_the_last_record)
{
	struct sg_ledger_identity identity = {.job = "crowd", .attempt = 1, .gpu_capacity = 1};
	static pid_t members[PROCESSES];
	struct sg_error error;

	ledger = sg_ledger_enter(scratch(), &identity, false, path, &error);
	assert_non_null(ledger);
	for (int i = 0; i < PROCESSES; i++)
		assert_true((members[i] = start_member()));
	assert_int_equal(pages(), PROCESSES);

	pid_t further = start_member();

	assert_true(further);
	assert_int_equal(pages(), PROCESSES + 1);
	end_member(members[700]);
	assert_int_equal(pages(), PROCESSES);
	assert_true((members[700] = start_member()));
	for (int i = 0; i < PROCESSES; i++)
		end_member(members[i]);
	assert_int_equal(pages(), 2);
	end_member(further);
	assert_int_equal(pages(), 0);
}

RUN(cmocka_unit_test(each_of_1024_processes_counts_and_further_ones_share_the_last_record))
