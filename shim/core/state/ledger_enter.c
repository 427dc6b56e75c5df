#include "core/state/ledger_enter.h"

#include <dirent.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "core/base/system.h"
#include "core/base/text.h"
#include "core/state/state.h"

/* A ledger's name is its owner's uid, this, and the attempt. */
#define JOB_PART "-%016" PRIx64 "-"

/* Every byte is written now: a store to a hole on a full disk would raise SIGBUS. */
static bool write_new(int fd, const struct sg_ledger_identity *identity)
{
	size_t size = sg_ledger_size(SG_LEDGER_VERSION, identity->gpu_capacity);
	SG_AUTO_FREE struct sg_ledger *ledger = calloc(1, size);

	if (!ledger)
		return false;
	sg_ledger_init(ledger, SG_LEDGER_VERSION, identity);
	sg_ledger_add_first_process(ledger, sg_process_self());
	errno = EFBIG;
	if (!sg_fits_size_limit(size))
		return false;
	errno = ENOSPC; /* what a short write means */
	return fchmod(fd, 0600) == 0 && write(fd, ledger, size) == (ssize_t)size;
}

/* The file gets its name only when it is whole. Sets errno; EEXIST if another was first. */
static bool create(const char *path, const struct sg_ledger_identity *identity)
{
	char draft[PATH_MAX];

	errno = ENAMETOOLONG;
	if (!SG_FORMAT(draft, "%s.%016" PRIx64, path, sg_random()))
		return false;

	SG_AUTO_CLOSE int fd = open(draft, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
	bool made = fd >= 0 && write_new(fd, identity) && link(draft, path) == 0;
	int cause = errno;

	if (fd >= 0)
		unlink(draft);
	errno = cause;
	return made;
}

static bool has_ended(const char *path, const struct sg_ledger *ledger)
{
	SG_AUTO_CLOSE int fd = sg_ledger_open_same(path, ledger, geteuid());

	return !sg_ledger_has_live_first_process(ledger) &&
	       !sg_ledger_is_locked(fd, SG_LOCK_MEMBER);
}

static bool is_own_file(int directory, const char *path)
{
	struct stat status;

	return sg_stat_at(directory, path, &status) && S_ISREG(status.st_mode) &&
	       status.st_uid == geteuid();
}

/* Earlier attempts may have been collected, so the latest cannot be found by counting up. */
static uint32_t latest_attempt(const char *directory, const char *prefix, uint32_t latest)
{
	DIR *listing = opendir(directory);
	uint64_t attempt;

	if (!listing)
		return latest;
	for (const struct dirent *entry; (entry = readdir(listing));) {
		const char *rest = sg_skip_prefix(entry->d_name, prefix);

		if (rest && sg_scan_number(rest, &attempt) && attempt > latest &&
		    attempt < INT32_MAX && is_own_file(dirfd(listing), entry->d_name))
			latest = (uint32_t)attempt;
	}
	closedir(listing);
	return latest;
}

enum outcome { ENTERED, FAILED, NAME_IS_TAKEN, RUN_IS_OVER };

static enum outcome enter_existing(const char *path, bool may_retry, struct sg_ledger **ledger)
{
	struct sg_error unused;

	if (!(*ledger = sg_ledger_map(path, &unused)))
		return NAME_IS_TAKEN;

	/* We register, then check the stage; `collect` does the reverse. One sees the other. */
	if ((*ledger)->stage == SG_STAGE_OPEN && (*ledger)->identity.lifetime != SG_RELEASED &&
	    !(may_retry && has_ended(path, *ledger))) {
		sg_ledger_add_first_process(*ledger, sg_process_self());
		atomic_thread_fence(memory_order_seq_cst);
		if ((*ledger)->stage == SG_STAGE_OPEN)
			return ENTERED;
	}
	sg_ledger_unmap(*ledger);
	*ledger = NULL;
	return may_retry ? RUN_IS_OVER : NAME_IS_TAKEN;
}

static enum outcome enter_at(const char *path, const struct sg_ledger_identity *identity,
                             bool may_retry, struct sg_ledger **ledger, struct sg_error *error)
{
	struct stat status;

	if (!sg_stat_at(AT_FDCWD, path, &status)) {
		if (create(path, identity))
			return (*ledger = sg_ledger_map(path, error)) ? ENTERED : FAILED;
		if (errno != EEXIST) {
			sg_error_set(error, "cannot write in %.*s: %s",
			             (int)(sg_last_name(path) - path - 1), path, strerror(errno));
			return FAILED;
		}
	}
	return is_own_file(AT_FDCWD, path) ? enter_existing(path, may_retry, ledger)
	                                   : NAME_IS_TAKEN;
}

/* So that no job id can shape a path. */
static uint64_t hash_job(const char *job, const char *parent, const char *boot_id)
{
	return sg_mix(sg_mix(sg_hash(job)) + sg_hash(parent)) + sg_hash(boot_id);
}

struct sg_ledger *sg_ledger_enter(const char *directory, const struct sg_ledger_identity *identity,
                                  bool may_retry, char path[PATH_MAX], struct sg_error *error)
{
	struct sg_ledger_identity run = *identity;
	struct sg_ledger *ledger = NULL;
	char prefix[32];

	SG_FORMAT(prefix, "%u" JOB_PART, geteuid(), hash_job(run.job, run.parent, run.boot_id));
	run.run = sg_random();
	run.boot_ns = sg_realtime_ns() - sg_uptime_ns();
	if (may_retry)
		run.attempt = latest_attempt(directory, prefix, run.attempt);

	/* Any user may have taken the name. The job's processes then agree on a suffix. */
	for (unsigned suffix = 0;;) {
		SG_FORMAT(run.name, "%s%u%s%.0u" SG_LEDGER_SUFFIX, prefix, run.attempt,
		          suffix ? "~" : "", suffix);
		if (!sg_format(path, PATH_MAX, "%s/%s", directory, run.name)) {
			sg_error_set(error, "the state directory's path is too long");
			return NULL;
		}

		enum outcome outcome = enter_at(path, &run, may_retry, &ledger, error);

		if (outcome == ENTERED || outcome == FAILED)
			return ledger;
		run.attempt += outcome == RUN_IS_OVER;
		suffix = outcome == RUN_IS_OVER ? 0 : suffix + 1;
	}
}

static bool is_allocated(const struct sg_ledger *ledger)
{
	return ledger->stage != SG_STAGE_CLOSED &&
	       (ledger->identity.lifetime == SG_ALLOCATED || ledger->identity.lifetime == SG_HELD);
}

/* The uid in the name is passed over, since a container's user namespace changes it. */
struct sg_ledger *sg_ledger_find_allocated(const char *directory, const char *job,
                                           char path[PATH_MAX])
{
	DIR *listing = opendir(directory);
	struct sg_ledger *latest = NULL, *ledger;
	char boot_id[SG_BOOT_ID_SIZE], part[32], candidate[PATH_MAX];
	struct sg_error unused;

	if (!listing)
		return NULL;
	sg_boot_id(boot_id);
	SG_FORMAT(part, JOB_PART, hash_job(job, "", boot_id));
	for (const struct dirent *entry; (entry = readdir(listing));) {
		if (!strstr(entry->d_name, part) ||
		    !SG_FORMAT(candidate, "%s/%s", directory, entry->d_name) ||
		    !(ledger = sg_ledger_map(candidate, &unused)))
			continue;

		bool is_later = is_allocated(ledger) &&
		                (!latest || ledger->identity.attempt > latest->identity.attempt);
		struct sg_ledger *dropped = is_later ? latest : ledger;

		if (is_later) {
			latest = ledger;
			sg_copy(path, PATH_MAX, candidate);
		}
		if (dropped)
			sg_ledger_unmap(dropped);
	}
	closedir(listing);
	return latest;
}
