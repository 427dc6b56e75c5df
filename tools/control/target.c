#include "control/target.h"

#include <stdlib.h>
#include <unistd.h>

#include "core/config/policy.h"
#include "core/state/status_file.h"
#include "util/cli.h"

/* A ledger belongs to the job's user, and root follows no name in a directory that all can write.
 */
static bool map(struct sg_controlled_job *target, struct sg_error *error)
{
	if (seteuid(target->job.owner) != 0)
		return SG_FAIL(error, "cannot act as the owner of job %.80s: %m", target->id);
	if (!(target->ledger = sg_ledger_map(target->job.path, error)))
		return false;
	if (!(target->control = sg_ledger_control(target->ledger)))
		return SG_FAIL(
			error,
			"job %.80s began under an older slotgpu, which cannot change a running job",
			target->id);
	return target->ledger->identity.mode == SG_MODE_ENFORCE ||
	       SG_FAIL(error,
	               "job %.80s is only observed, so nothing would hold it; see `mode` in the policy",
	               target->id);
}

void sg_target_open(struct sg_controlled_job *target, int argc, char **argv)
{
	struct sg_error error;

	if (optind != argc - 1 || !*argv[optind])
		sg_usage_error(
			"%s takes one job, by the id that `condor_q`, `squeue` or `slotgpu top` prints",
			argv[0]);
	target->id = argv[optind];
	target->is_by_root = geteuid() == 0;
	if (!sg_running_job_find(&target->job, target->id, &error) || !map(target, &error))
		exit(SG_EXIT(SG_EXIT_FAILURE, "%s", error.text));
}

void sg_target_publish(const struct sg_controlled_job *target)
{
	target->control->changes++;
	sg_status_file_post(target->job.path, target->ledger, SG_UNKNOWN, true);
}
