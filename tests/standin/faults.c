/*
 * A preload that gives the simulated node faults which its files cannot. It goes before the
 * simulator.
 *
 * $FAULT_DENIED   files, with spaces between them, that a device cgroup would deny
 * $FAULT_UNMADE   device files that NVIDIA's libraries have yet to make, which this process may do
 * $FAULT_MOUNTS   a file to read in place of /proc/self/mounts
 * $FAULT_VERSION  a version for NVIDIA's kernel module, which then refuses the libraries
 */
#undef _FORTIFY_SOURCE

#include <dlfcn.h>
#include <errno.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/types.h>

#define NEXT(name) ((int (*)())dlvsym(RTLD_NEXT, name, "GLIBC_2.2.5"))
#define SIMULATED(name) ((int (*)())dlsym(RTLD_NEXT, name))
#define CHECK_VERSION ('F' << 8 | 210)

struct version_check {
	unsigned command, is_accepted;
	char version[64];
};

static bool is_listed(const char *path, const char *variable)
{
	const char *found =
		strlen(path) >= strlen("/dev/kfd") ? strstr(getenv(variable) ?: "", path) : NULL;

	return found && strchr(" ", found[strlen(path)]);
}

static int fail_with(int error)
{
	errno = error;
	return -1;
}

int access(const char *path, int mode)
{
	if (is_listed(path, "FAULT_UNMADE"))
		return fail_with(ENOENT);
	return is_listed(path, "FAULT_DENIED") ? fail_with(EPERM) : NEXT("access")(path, mode);
}

int prctl(int option, ...)
{
	va_list list;
	unsigned long words[4];

	va_start(list, option);
	for (int i = 0; i < 4; i++)
		words[i] = va_arg(list, unsigned long);
	va_end(list);
	if (option == PR_CAPBSET_READ && getenv("FAULT_UNMADE"))
		return 1;
	return NEXT("prctl")(option, words[0], words[1], words[2], words[3]);
}

int open(const char *path, int flags, mode_t mode)
{
	if (strcmp(path, "/proc/self/mounts") == 0)
		path = getenv("FAULT_MOUNTS") ?: path;
	return is_listed(path, "FAULT_DENIED") ? fail_with(EPERM)
	                                       : SIMULATED("open")(path, flags, mode);
}

int open64(const char *path, int flags, mode_t mode) __attribute__((alias("open")));

int ioctl(int fd, unsigned long request, void *argument)
{
	const char *version = getenv("FAULT_VERSION");
	struct version_check *check = argument;

	if (!version || (request & 0xffff) != CHECK_VERSION)
		return SIMULATED("ioctl")(fd, request, argument);
	snprintf(check->version, sizeof check->version, "%s", version);
	return fail_with(EINVAL);
}
