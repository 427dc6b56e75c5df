#include "records/state_check.h"

#include <libgen.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include "core/state/ledger.h"
#include "core/state/state.h"
#include "util/cli.h"
#include "util/permissions.h"
#include "util/unix_users.h"

/* Beside its ledger a job has a status file, and for each card a directory with two files. */
#define SMALL_FILES 5
#define SPARE_GPUS 2 /* a ledger has room for that many more than the node has */

static bool has_all(mode_t mode, mode_t bits)
{
	return (mode & bits) == bits;
}

/* A site may keep the directory to a group of its users. */
static bool lets_users_write(const struct stat *status)
{
	return has_all(status->st_mode, S_IWOTH | S_IXOTH) ||
	       (status->st_gid != 0 && has_all(status->st_mode, S_IWGRP | S_IXGRP));
}

/* A directory that the variable names, or that an account has made for itself, is a private one. */
static bool answers_for_users(const struct stat *status)
{
	return !sg_env_setting(environ, "SLOTGPU_STATE_DIR") &&
	       sg_unix_user(geteuid())->runs_others_jobs &&
	       (geteuid() == 0 || status->st_uid != geteuid());
}

static bool check_access(const char *path, const struct stat *status, struct sg_error *error)
{
	char closed[PATH_MAX];

	if (!answers_for_users(status))
		return access(path, W_OK | X_OK) == 0 ||
		       SG_FAIL(error, "cannot write in %s: %s", path, strerror(errno));
	errno = EACCES;
	if (!lets_users_write(status))
		return SG_FAIL(error, "%s has mode %03o, so users cannot write in it", path,
		               status->st_mode & 07777);
	return !sg_find_closed(path, SG_GROUP_OR_EVERYONE, closed) ||
	       SG_FAIL(error, "users cannot enter %s", closed);
}

/* Root may have blocks that users do not, so a trial file would prove nothing. */
static bool check_room(const char *path, struct sg_error *error)
{
	SG_AUTO_GPUS struct sg_gpus node = {0};
	struct statvfs disk;

	if (statvfs(path, &disk) != 0)
		return SG_FAIL(error, "cannot look at %s: %s", path, strerror(errno));
	errno = EROFS;
	if (disk.f_flag & ST_RDONLY)
		return SG_FAIL(error, "%s is on a read-only file system", path);
	sg_gpus_discover(&node);

	uint64_t free_bytes = sg_times(disk.f_bavail, disk.f_frsize);
	uint64_t needed_bytes =
		sg_ledger_size(SG_LEDGER_VERSION, (uint32_t)node.count + SPARE_GPUS) +
		(uint64_t)SMALL_FILES * SG_PAGE_BYTES;

	/* A file system with no limit gives a total of 0. */
	errno = ENOSPC;
	if (disk.f_blocks && free_bytes < needed_bytes)
		return SG_FAIL(error, "%s is full: it has %zu KiB free, and a job may need %zu KiB",
		               path, (size_t)(free_bytes >> 10), (size_t)(needed_bytes >> 10));
	return !disk.f_files || disk.f_favail > SMALL_FILES ||
	       SG_FAIL(error, "%s is full: its file system has too few inodes left for a job",
	               path);
}

static bool check_directory(const char *path, struct sg_error *error)
{
	struct stat status;

	if (stat(path, &status) != 0)
		return SG_FAIL(error, "cannot use %s: %s", path, strerror(errno));
	errno = ENOTDIR;
	if (!S_ISDIR(status.st_mode))
		return SG_FAIL(error, "%s is not a directory", path);
	return check_access(path, &status, error) && check_room(path, error);
}

bool sg_state_check(struct sg_error *error)
{
	char path[PATH_MAX], copy[PATH_MAX];
	struct stat status;

	errno = ENAMETOOLONG;
	if (!sg_state_path(SG_STATE_NODE, environ, path))
		return SG_FAIL(error, "the state directory's path is too long");
	if (lstat(path, &status) == 0 || errno != ENOENT)
		return check_directory(path, error);
	SG_COPY(copy, path);
	return check_directory(dirname(copy), error) ||
	       SG_FAIL_IN(error, "jobs cannot make %s, which is missing: ", path);
}
