/* Slurm's Prolog and Epilog, between which a job holds its GPUs. */
#include <grp.h>
#include <stdlib.h>
#include <unistd.h>

#include "core/setup/allocation.h"
#include "core/state/state.h"
#include "core/state/status_file.h"
#include "records/slurm_accounting.h"
#include "slurm/allocation.h"
#include "slurm/conf_file.h"
#include "slurm/scripts.h"
#include "util/cli.h"

#define DATABASE_PATIENCE_S 3600
#define REQUEUE_PATIENCE_S 5

/*
 * A ledger belongs to the job's user, and root follows no name in a directory that all can write.
 */
static bool act_as_user(void)
{
	const char *user = sg_env_get(environ, "SLURM_JOB_USER") ?: "";
	int uid, gid;

	return sg_parse_int(sg_env_get(environ, "SLURM_JOB_UID"), &uid) &&
	       sg_parse_int(sg_env_get(environ, "SLURM_JOB_GID"), &gid) &&
	       (geteuid() != 0 ||
	        (initgroups(user, (gid_t)gid) == 0 && setegid((gid_t)gid) == 0)) &&
	       seteuid((uid_t)uid) == 0;
}

void sg_slurm_job_prolog(void)
{
	static struct sg_gres_conf conf;
	SG_AUTO_GPUS struct sg_gpus node = {0};
	struct sg_slurm_allocation allocation = {sg_env_get(environ, "SLURM_JOB_ID") ?: "", &node,
	                                         SG_HELD, .told = {0}};
	char directory[PATH_MAX];
	struct sg_error unused;
	int restarts = -1;

	sg_parse_int(sg_env_get(environ, "SLURM_JOB_RESTART_COUNT"), &restarts);
	sg_slurm_read_node(&node, &conf);
	for (enum sg_state_place place = 0; sg_state_is_shared(place); place++)
		if (sg_state_path(place, environ, directory))
			sg_state_prepare(place, directory, &unused);
	if (sg_slurm_allocation_learn(&allocation, &conf, false, restarts + 1) && act_as_user())
		sg_slurm_allocation_open(&allocation);
}

static bool has_database(void)
{
	struct sg_error unused;
	SG_AUTO_FREE char *type = sg_slurm_conf_value("AccountingStorageType", &unused);

	return !type || strstr(type, "slurmdbd");
}

/*
 * Slurm ends a cancelled job at once, and runs the Epilog only when it has killed the job's
 * processes.
 */
static uint64_t find_end(const struct sg_ledger_copy *copy, const struct sg_slurm_job *job,
                         bool is_requeued)
{
	if (!is_requeued)
		return job->end;
	return has_database() ? sg_slurm_accounting_end(copy, REQUEUE_PATIENCE_S) : 0;
}

/*
 * The node takes its next job only after the Epilog, and the database may be slow or down. But a
 * requeued job's next run then enters the database, and hides this one from sacctmgr.
 */
static void report(const struct sg_ledger_copy *copy, const struct sg_slurm_job *job,
                   bool is_requeued)
{
	if (has_database() && (is_requeued || daemon(0, 0) == 0))
		sg_slurm_accounting_add(copy, job,
		                        is_requeued ? REQUEUE_PATIENCE_S : DATABASE_PATIENCE_S);
}

void sg_slurm_job_epilog(void)
{
	const char *id = sg_env_get(environ, "SLURM_JOB_ID") ?: "";
	struct sg_slurm_job job = {0};
	struct sg_ledger_copy copy;
	struct sg_error unused;
	char path[PATH_MAX], node[SG_HOST_SIZE];
	struct sg_ledger *ledger = act_as_user() ? sg_allocation_map(environ, id, path) : NULL;

	if (!ledger)
		return;
	sg_ledger_touch(ledger);
	if (!sg_ledger_read(path, &copy, &unused) || seteuid(getuid()) != 0)
		return;

	bool has_gpus = copy.ledger->identity.gpu_capacity;

	sg_slurm_node_name(node);
	if (has_gpus)
		sg_slurm_job_ask(&job, id, node);

	bool is_requeued = job.attempt > (int)copy.ledger->identity.attempt;

	sg_ledger_release(path, &copy, find_end(&copy, &job, is_requeued));
	if (act_as_user())
		sg_status_file_post(path, ledger, SG_UNKNOWN, false);
	if (has_gpus && seteuid(getuid()) == 0)
		report(&copy, &job, is_requeued);
	free(copy.ledger);
}
