#include "core/state/state.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#include "core/base/system.h"
#include "core/base/text.h"

#define SHARED_MODE 01777
#define PRIVATE_MODE 0700
#define PUBLIC_MODE 0644

/* A job changes directory, and its children must still find the ledger. */
static bool make_absolute(const char *directory, const char *name, char path[PATH_MAX])
{
	char current[PATH_MAX];

	if (*directory == '/')
		return sg_format(path, PATH_MAX, "%s%s", directory, name);
	return getcwd(current, sizeof current) &&
	       sg_format(path, PATH_MAX, "%s/%s%s", current, directory, name);
}

bool sg_state_path(enum sg_state_place place, char *const *env, char path[PATH_MAX])
{
	const char *directory;
	char name[32];

	switch (place) {
	case SG_STATE_NODE:
		directory = sg_env_setting(env, SG_STATE_VARIABLE);
		return make_absolute(directory ? directory : "/run/slotgpu", "", path);
	case SG_STATE_SPARE:
		return !sg_env_setting(env, SG_STATE_VARIABLE) &&
		       make_absolute("/var/spool/slotgpu", "", path);
	case SG_STATE_RUNTIME:
		directory = sg_env_setting(env, "XDG_RUNTIME_DIR");
		return directory && make_absolute(directory, "/slotgpu", path);
	default:
		directory = sg_env_setting(env, "TMPDIR");
		SG_FORMAT(name, "/slotgpu-%u", geteuid());
		return make_absolute(directory ? directory : "/tmp", name, path);
	}
}

bool sg_state_prepare(enum sg_state_place place, const char *path, struct sg_error *error)
{
	mode_t mode = sg_state_is_shared(place) && geteuid() == 0 ? SHARED_MODE : PRIVATE_MODE;

	if (mkdir(path, mode) == 0)
		chmod(path, mode); /* the umask is the program's */
	else if (errno != EEXIST)
		return SG_FAIL(error, "cannot make %s: %s", path, strerror(errno));
	return sg_state_is_shared(place) || sg_state_is_own(path) ||
	       SG_FAIL(error, "%s is not a directory of this user's own", path);
}

const char *sg_last_name(const char *path)
{
	const char *slash = strrchr(path, '/');

	return slash ? slash + 1 : path;
}

bool sg_state_is_own(const char *path)
{
	struct stat status;

	return sg_stat_at(AT_FDCWD, path, &status) && S_ISDIR(status.st_mode) &&
	       status.st_uid == geteuid();
}

static bool is_own_file(const struct stat *status)
{
	return S_ISREG(status->st_mode) && status->st_uid == geteuid() && status->st_nlink <= 1;
}

bool sg_state_publish(int directory, const char *name, const void *bytes, size_t size)
{
	SG_AUTO_CLOSE int fd =
		openat(directory, name, O_WRONLY | O_CREAT | SG_SHARED_FILE_FLAGS, PUBLIC_MODE);
	int cause = errno;
	struct stat status;
	bool exists = fd < 0 ? sg_stat_at(directory, name, &status) : sg_stat_fd(fd, &status);

	errno = exists && !is_own_file(&status) ? EEXIST : cause;
	if (fd < 0 || !exists || !is_own_file(&status))
		return false;
	if (!status.st_size)
		fchmod(fd, PUBLIC_MODE); /* the umask is the program's */
	errno = EFBIG;
	if (!sg_fits_size_limit(size))
		return false;
	errno = ENOSPC; /* what a short write means */
	return pwrite(fd, bytes, size, 0) == (ssize_t)size;
}

uint64_t sg_state_sum(const void *bytes, size_t size)
{
	uint64_t word, sum = size;

	for (size_t at = 0; at + sizeof word <= size; at += sizeof word) {
		memcpy(&word, (const char *)bytes + at, sizeof word);
		sum = sg_mix(sum + word);
	}
	return sum;
}
