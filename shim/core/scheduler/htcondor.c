/* HTCondor: a job is described by its starter's variables and by two ads in files. */
#include <stdlib.h>
#include <string.h>

#include "core/base/system.h"
#include "core/base/text.h"
#include "core/scheduler/ad.h"
#include "core/scheduler/scheduler.h"

/* On a node with slivers, a job for several cards has whole ones, whatever memory it names. */
static int asked_mib(const char *machine_ad, const char *shared, const char *gpus)
{
	bool is_whole = shared &&
	                (sg_ad_int(machine_ad, "GPUs", 0) != 1 || !sg_ad_list_count(shared, gpus));

	return is_whole ? 0 : sg_ad_int(machine_ad, SG_AD_MEMORY, 0);
}

/*
 * A reconfig changes our attributes at once, but the startd offers what it found when it started.
 * So the shares are counted in its own list, and only a pilot's smaller cap is taken from ours.
 */
static void read_shares(struct sg_assignment *assignment, const char *machine_ad)
{
	SG_AUTO_FREE char *offered = sg_ad_get(machine_ad, "DetectedGPUs");
	SG_AUTO_FREE char *shared = sg_ad_get(machine_ad, SG_AD_SHARED);
	SG_AUTO_FREE char *memory = sg_ad_get(machine_ad, SG_AD_SHARE_MEMORY);
	int configured = sg_ad_int(machine_ad, SG_AD_SHARES, 1);
	int listed = sg_ad_list_count(offered, assignment->gpus) -
	             sg_ad_int(machine_ad, SG_AD_BACKFILL, 0);
	int count = shared ? 1 : listed > 0 ? listed : configured;
	int mib = asked_mib(machine_ad, shared, assignment->gpus);
	bool is_divided = strstr(machine_ad, "GlobalMemoryMb")
	                          ? strstr(machine_ad, "DeviceMemoryMb") != NULL
	                          : memory != NULL;
	struct sg_error unused;

	assignment->shares_per_card = count;
	assignment->has_slivers = shared || mib || sg_ad_int(machine_ad, "Total" SG_AD_MEMORY, 0);
	if (mib) {
		assignment->share.memory_bytes = (uint64_t)mib * SG_MIB;
		assignment->share.weight = (uint32_t)sg_min(mib, SG_HEAVIEST_WEIGHT);
		return;
	}
	assignment->share.weight = count > 1;
	if (count > 1 && is_divided &&
	    !(count == configured && memory &&
	      sg_limits_parse_memory(&assignment->share, memory, &unused)))
		assignment->share.memory_ppm = SG_WHOLE / (uint32_t)count;
}

/* A variable that the job's ad does not set is the site's, as from STARTER_JOB_ENVIRONMENT. */
static void read_site_files(struct sg_assignment *assignment, const char *job_ad,
                            const char *machine_ad)
{
	SG_AUTO_FREE char *own = sg_ad_get(job_ad, "Environment") ?: sg_ad_get(job_ad, "Env");

	for (int i = 0; i < SG_SITE_FILE_COUNT; i++) {
		char *path = sg_ad_get(machine_ad, sg_site_files[i].attribute);

		if ((path && *path) || (own && strstr(own, sg_site_files[i].variable)))
			assignment->site_files[i] = path ?: strdup("");
		else
			free(path);
	}
}

/* A claim is used again for the same user's next job, with the GPUs that the first asked for. */
static bool has_leftover_gpus(const char *job_ad, const char *machine_ad)
{
	SG_AUTO_FREE char *type = sg_ad_get(machine_ad, "SlotType");
	SG_AUTO_FREE char *asked = sg_ad_get(job_ad, "RequestGPUs");

	return job_ad && type && strcmp(type, "Dynamic") == 0 &&
	       (!asked || strcmp(asked, "0") == 0);
}

static void read_ads(struct sg_assignment *assignment)
{
	SG_AUTO_FREE char *job_ad = sg_ad_load(assignment->env, SG_JOB_AD);
	SG_AUTO_FREE char *machine_ad = sg_ad_load(assignment->env, SG_MACHINE_AD);
	SG_AUTO_FREE char *backfill = sg_ad_get(machine_ad, "BackfillSlot");

	SG_AD_COPY(assignment->job, job_ad, "GlobalJobId");
	SG_AD_COPY(assignment->user, job_ad, "Owner");
	SG_AD_COPY(assignment->group, job_ad, "AcctGroup");
	assignment->attempt = sg_ad_int(job_ad, "NumShadowStarts", 0) ?: 1;
	assignment->ram_mib = sg_ad_int(machine_ad, "Memory", 0);
	assignment->is_backfill = backfill && sg_same_word(backfill, "true");
	read_site_files(assignment, job_ad, machine_ad);

	/* The rest applies only to a node with our configuration. */
	if (!machine_ad ||
	    !(sg_ad_int(machine_ad, SG_AD_SHARES, 0) || strstr(machine_ad, SG_AD_LAYOUT " = ")))
		return;
	read_shares(assignment, machine_ad);
	assignment->pilot = sg_ad_get(machine_ad, SG_AD_PILOT);
	if (has_leftover_gpus(job_ad, machine_ad) || (assignment->pilot && !assignment->gpus))
		assignment->gpus = "none";
}

static bool read_assignment(struct sg_assignment *assignment)
{
	const char *slot = sg_env_setting(assignment->env, "_CONDOR_SLOT");
	const char *gpus = sg_env_get(assignment->env, "_CONDOR_AssignedGPUs");

	if (!slot && !gpus)
		return false;
	assignment->gpus = gpus && !*gpus ? "none" : gpus;
	if (slot)
		SG_FORMAT(assignment->slot, "%s%s", sg_is_digit(*slot) ? "slot" : "", slot);
	read_ads(assignment);
	assignment->variable = assignment->gpus ? "_CONDOR_AssignedGPUs" : "_CONDOR_SLOT";
	return true;
}

/* A divided card is listed once for each share that the job has of it. */
static bool resolve(const struct sg_assignment *assignment, const struct sg_scope *scope,
                    struct sg_grant *grant, struct sg_error *error)
{
	grant->share = assignment->share;
	return sg_names_resolve(scope, assignment->gpus, SG_NAMES_SHARES, &grant->gpus,
	                        &grant->shares, error);
}

const struct sg_scheduler sg_htcondor = {
	.name = "HTCondor",
	.job_variables =
		{{.name = "_CONDOR_SLOT"},
                 {.name = "_CONDOR_AssignedGPUs"},
                 /* A container moves this directory, but may keep the starter's name for it. */
                 {.name = "_CONDOR_SCRATCH_DIR", .counts_from = "/dir_"}},
	.sets = {[SG_CUDA_VISIBLE] = true, [SG_ORDINAL] = true},
	.read = read_assignment,
	.resolve = resolve,
};
