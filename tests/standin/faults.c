/*
 * A preload that gives the simulated node three faults which its files cannot. It goes before the
 * simulator.
 *
 * $FAULT_DENIED   files, with spaces between them, that a device cgroup would deny
 * $FAULT_MOUNTS   a file to read in place of /proc/self/mounts
 * $FAULT_VERSION  a version for NVIDIA's kernel module, which then refuses the libraries
 */
#undef _FORTIFY_SOURCE

#include <dlfcn.h>
#include <errno.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/types.h>

#define NEXT(name) ((int (*)())dlvsym(RTLD_NEXT, name, "GLIBC_2.2.5"))
#define SIMULATED(name) ((int (*)())dlsym(RTLD_NEXT, name))
#define CHECK_VERSION ('F' << 8 | 210)

struct version_check {
	unsigned command, is_accepted;
	char version[64];
};

static bool is_denied(const char *path)
{
	const char *found = *path ? strstr(getenv("FAULT_DENIED") ?: "", path) : NULL;

	if (!found || *path != '/' || strlen(path) < strlen("/dev/kfd") ||
	    !strchr(" ", found[strlen(path)]))
		return false;
	errno = EPERM;
	return true;
}

int access(const char *path, int mode)
{
	return is_denied(path) ? -1 : NEXT("access")(path, mode);
}

int open(const char *path, int flags, mode_t mode)
{
	if (strcmp(path, "/proc/self/mounts") == 0)
		path = getenv("FAULT_MOUNTS") ?: path;
	return is_denied(path) ? -1 : SIMULATED("open")(path, flags, mode);
}

int open64(const char *path, int flags, mode_t mode) __attribute__((alias("open")));

int ioctl(int fd, unsigned long request, void *argument)
{
	const char *version = getenv("FAULT_VERSION");
	struct version_check *check = argument;

	if (!version || (request & 0xffff) != CHECK_VERSION)
		return SIMULATED("ioctl")(fd, request, argument);
	snprintf(check->version, sizeof check->version, "%s", version);
	errno = EINVAL;
	return -1;
}
