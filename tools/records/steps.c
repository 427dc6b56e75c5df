#include "records/steps.h"

#include <unistd.h>

#include "core/base/system.h"
#include "query/slurm_job.h"
#include "records/slurm_accounting.h"

/* A controller that hangs must not keep the other jobs from being collected. */
#define MOST_ASKING_NS (20 * SG_SECOND)

static bool has_paused_long(const struct sg_steps *steps, const struct sg_ledger_copy *copy)
{
	uint64_t now_ns = sg_ledger_now_ns(&copy->ledger->identity);
	double idle_seconds = ((double)now_ns - (double)copy->active_ns) / SG_SECOND;

	return idle_seconds < 0 || idle_seconds >= steps->pause_seconds;
}

/* This does the work of an Epilog that the site lacks, or that did not run. */
static void release(const char *path, struct sg_ledger_copy *copy, const struct sg_slurm_job *job)
{
	bool has_gpus = copy->ledger->identity.gpu_capacity;
	bool is_this_run =
		job->state == SG_SLURM_OVER && job->attempt == (int)copy->ledger->identity.attempt;
	uint64_t end = is_this_run ? job->end : sg_slurm_accounting_end(copy, 0);

	if (sg_ledger_is_held(copy->ledger) && !end) {
		copy->ledger->last_seen_ns = copy->active_ns;
		copy->ledger->is_degraded = true;
		sg_ledger_note(copy->ledger,
		               "Slurm's Epilog did not end this job, so it may have lasted longer");
	}
	if (sg_ledger_release(path, copy, end) && has_gpus && geteuid() == 0)
		sg_slurm_accounting_add(copy, job, 0);
}

static bool ask_slurm(const struct sg_steps *steps, const char *path, struct sg_ledger_copy *copy)
{
	const struct sg_ledger_identity *identity = &copy->ledger->identity;
	struct sg_slurm_job job;

	sg_slurm_job_ask(&job, identity->job, "");
	if (job.state == SG_SLURM_SILENT ||
	    (job.state == SG_SLURM_FORGOTTEN && identity->lifetime == SG_WITH_STEPS))
		return sg_ledger_is_held(copy->ledger) || !has_paused_long(steps, copy);
	if (job.state == SG_SLURM_COMPLETING ||
	    (job.state == SG_SLURM_RUNNING && job.attempt <= (int)identity->attempt))
		return true;
	release(path, copy, &job);
	return false;
}

bool sg_steps_may_go_on(struct sg_steps *steps, const char *path, struct sg_ledger_copy *copy)
{
	const struct sg_ledger_identity *identity = &copy->ledger->identity;

	if (identity->lifetime == SG_WHILE_RUNNING || identity->lifetime == SG_RELEASED ||
	    copy->has_processes)
		return !copy->has_ended;

	/* Only jobs with GPUs are worth a question at each collection. */
	if (steps->asking_ns > MOST_ASKING_NS ||
	    (!identity->gpu_capacity && !has_paused_long(steps, copy)))
		return true;

	uint64_t began_ns = sg_monotonic_ns();
	bool may_go_on = ask_slurm(steps, path, copy);

	steps->asking_ns += sg_monotonic_ns() - began_ns;
	return may_go_on;
}
