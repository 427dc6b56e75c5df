#include "records/running_job.h"

#include <inttypes.h>
#include <unistd.h>

#include "query/slurm_job.h"
#include "records/job_id.h"
#include "records/state_scan.h"
#include "util/cli.h"
#include "util/unix_users.h"

struct job_search {
	const char *id;
	struct sg_running_job *job;
	int count, ended_count, others_count;
	uid_t other_owner;
	struct sg_buffer names;
};

static bool fits(const struct sg_ledger *ledger, const char *id)
{
	const struct sg_control *control = sg_ledger_control(ledger);
	char run[24];

	SG_FORMAT(run, "%016" PRIx64, ledger->identity.run);
	return sg_job_id_fit(id, ledger->identity.job, control ? control->origin.short_id : "",
	                     run) >= SG_FITS_SHORT;
}

static void take(void *context, const char *path, struct sg_ledger_copy *copy, bool is_status_file)
{
	struct job_search *search = context;
	const struct sg_ledger_identity *identity = &copy->ledger->identity;

	if (!fits(copy->ledger, search->id))
		return;
	if (copy->has_ended) {
		search->ended_count++;
	} else if (is_status_file) {
		search->others_count++;
		search->other_owner = copy->owner;
	} else {
		sg_buffer_add(&search->names, "%s%016" PRIx64 " (%.60s of %s)",
		              search->count++ ? ", " : "", identity->run, identity->job,
		              sg_unix_user(copy->owner)->name);
		SG_COPY(search->job->path, path);
		search->job->owner = copy->owner;
	}
}

static void search_for(struct job_search *search, const char *id)
{
	struct sg_scan scan = {
		.visit = take, .context = search, .with_status_files = true, .is_quiet = true};

	search->id = id;
	sg_scan_state(&scan);
	sg_key_set_free(&scan.seen);
}

bool sg_running_job_find(struct sg_running_job *job, const char *id, struct sg_error *error)
{
	struct job_search search = {.job = job};
	char number[SG_JOB_ID_SIZE];

	search_for(&search, id);
	if (!search.count && sg_slurm_job_number(id, number, sizeof number))
		search_for(&search, number);

	SG_AUTO_FREE char *names = sg_or_die(sg_buffer_take(&search.names));

	if (search.count > 1)
		return SG_FAIL(error, "%.60s fits %d jobs; name one by its run: %s", id,
		               search.count, names);
	if (search.count)
		return true;
	if (search.others_count && search.other_owner == geteuid())
		return SG_FAIL(error, "job %.80s cannot be changed: " SG_NO_LEDGER_MESSAGE, id);
	if (search.others_count)
		return SG_FAIL(error,
		               "job %.80s belongs to %s; only its owner or root can change it", id,
		               sg_unix_user(search.other_owner)->name);
	if (search.ended_count)
		return SG_FAIL(error, "job %.80s has ended", id);
	return SG_FAIL(error,
	               "no job %.80s is running on this node; `slotgpu top` lists those that are",
	               id);
}
