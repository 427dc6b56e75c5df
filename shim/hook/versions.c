/*
 * For each version of glibc that the library names, every process pays about 300 instructions. So
 * a function that would bring one of its own is done without. The linker sends our uses here.
 */
#include <sched.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#define INSTEAD(type, name, parameters, result) \
	type __wrap_##name parameters;          \
	type __wrap_##name parameters           \
	{                                       \
		return (type)(result);          \
	}

/* clang-format off */
INSTEAD(void *, memcpy, (void *to, const void *from, size_t size), memmove(to, from, size))
INSTEAD(int, pipe2, (int ends[2], int flags), syscall(SYS_pipe2, ends, flags))
INSTEAD(int, futimens, (int fd, const struct timespec *times), syscall(SYS_utimensat, fd, NULL, times, 0))
INSTEAD(int, sched_setaffinity, (pid_t pid, size_t size, const cpu_set_t *cpus), syscall(SYS_sched_setaffinity, pid, size, cpus))
INSTEAD(int, sched_getaffinity, (pid_t pid, size_t size, cpu_set_t *cpus), -(syscall(SYS_sched_getaffinity, pid, size, memset(cpus, 0, size)) < 0))
/* clang-format on */
