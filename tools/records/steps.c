#include "records/steps.h"

#include <glob.h>
#include <string.h>

#include "core/base/system.h"
#include "core/base/text.h"

/* While Slurm has a job on the node, it keeps a process with the title "slurmstepd: [JOB.STEP]". */
static void find_slurm_jobs(struct sg_key_set *jobs)
{
	glob_t found = {0};
	struct stat status;
	char title[64];
	uint64_t job;

	glob("/proc/[0-9]*", GLOB_NOSORT, NULL, &found);
	for (size_t i = 0; i < found.gl_pathc; i++) {
		const char *process = found.gl_pathv[i];
		const char *rest =
			sg_read_text(process, "comm", title, sizeof title) &&
					strcmp(title, "slurmstepd") == 0 &&
					sg_read_text(process, "cmdline", title, sizeof title)
				? sg_skip_prefix(title, "slurmstepd: [")
				: NULL;

		if (rest && sg_scan_number(rest, &job) && stat(process, &status) == 0)
			sg_key_set_add(jobs, sg_key_of(status.st_uid, job));
	}
	globfree(&found);
}

static bool may_have_next_step(struct sg_steps *steps, const struct sg_ledger_copy *copy)
{
	const struct sg_ledger *ledger = copy->ledger;
	double idle_seconds = ((double)sg_realtime_ns() - (double)ledger->last_seen_ns) / SG_SECOND;
	uint64_t job;

	if (ledger->identity.lifetime == SG_WHILE_RUNNING || ledger->stage == SG_STAGE_CLOSED ||
	    !sg_scan_number(ledger->identity.job, &job))
		return false;
	if (idle_seconds >= 0 && idle_seconds < steps->pause_seconds)
		return true;
	if (!steps->knows_slurm_jobs)
		find_slurm_jobs(&steps->slurm_jobs);
	steps->knows_slurm_jobs = true;
	return sg_key_set_has(&steps->slurm_jobs, sg_key_of(0, job)) ||
	       sg_key_set_has(&steps->slurm_jobs, sg_key_of(copy->owner, job));
}

bool sg_steps_may_go_on(struct sg_steps *steps, const char *path, struct sg_ledger_copy *copy)
{
	(void)path;
	return !copy->has_ended || may_have_next_step(steps, copy);
}

void sg_steps_free(struct sg_steps *steps)
{
	sg_key_set_free(&steps->slurm_jobs);
}
