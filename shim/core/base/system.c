#include "core/base/system.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#include "core/base/text.h"

#define LARGEST_FILE (16u << 20)

void sg_close_at(const int *fd)
{
	SG_KEEP_ERRNO;

	if (*fd >= 0)
		close(*fd);
}

void sg_free_at(void *pointer_to_pointer)
{
	SG_KEEP_ERRNO;

	free(*(void **)pointer_to_pointer);
}

/* Reads until `size` bytes or the end of the file. */
static ssize_t read_fully(int fd, char *to, size_t size)
{
	size_t done = 0;

	while (done < size) {
		ssize_t got = read(fd, to + done, size - done);

		if (got == 0)
			break;
		if (got > 0)
			done += (size_t)got;
		else if (errno != EINTR)
			return -1;
	}
	return (ssize_t)done;
}

char *sg_read_file(const char *path, size_t *size)
{
	SG_AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC | O_NOCTTY);
	char *text = NULL;
	size_t length = 0;

	if (fd < 0)
		return NULL;
	for (size_t capacity = 4096;; capacity *= 4) {
		char *larger = realloc(text, capacity + 1);

		if (!larger)
			break;
		text = larger;

		ssize_t got = read_fully(fd, text + length, capacity - length);

		if (got < 0)
			break;
		length += (size_t)got;
		if (length < capacity) {
			text[length] = '\0';
			if (size)
				*size = length;
			return text;
		}
		if (capacity >= LARGEST_FILE) {
			errno = EFBIG;
			break;
		}
	}
	sg_free_at(&text);
	return NULL;
}

bool sg_read_text(const char *directory, const char *name, char *text, size_t size)
{
	char path[PATH_MAX];

	SG_FORMAT(path, "%s/%s", directory, name);

	SG_AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC | O_NOCTTY);
	ssize_t got = fd < 0 ? -1 : read_fully(fd, text, size - 1);

	text[got < 0 ? 0 : got] = '\0';
	sg_copy(text, size, sg_trim(text));
	return got >= 0;
}

bool sg_stat_fd(int fd, struct stat *status)
{
	return syscall(SYS_fstat, fd, status) == 0;
}

bool sg_stat_at(int directory, const char *path, struct stat *status)
{
	return syscall(SYS_newfstatat, directory, path, status, AT_SYMLINK_NOFOLLOW) == 0;
}

/* If descriptor 2 closes on exec, standard error was closed and another file took its number. */
bool sg_has_standard_error(void)
{
	return fcntl(STDERR_FILENO, F_GETFD) == 0;
}

void sg_write_quietly(int fd, const char *text, size_t size)
{
	sigset_t pipe_only, before, pending;

	sigemptyset(&pipe_only);
	sigaddset(&pipe_only, SIGPIPE);
	sigprocmask(SIG_BLOCK, &pipe_only, &before);
	sigpending(&pending);
	if (write(fd, text, size) < 0 && errno == EPIPE && !sigismember(&pending, SIGPIPE))
		sigtimedwait(&pipe_only, NULL, &(struct timespec){0});
	sigprocmask(SIG_SETMASK, &before, NULL);
}

bool sg_fits_size_limit(size_t size)
{
	struct rlimit limit;

	return getrlimit(RLIMIT_FSIZE, &limit) != 0 || limit.rlim_cur >= size;
}

static uint64_t clock_ns(clockid_t clock)
{
	struct timespec now;

	clock_gettime(clock, &now);
	return (uint64_t)now.tv_sec * SG_SECOND + (uint64_t)now.tv_nsec;
}

uint64_t sg_monotonic_ns(void)
{
	return clock_ns(CLOCK_MONOTONIC);
}

uint64_t sg_realtime_ns(void)
{
	return clock_ns(CLOCK_REALTIME);
}

uint64_t sg_uptime_ns(void)
{
	return clock_ns(CLOCK_BOOTTIME);
}

uint64_t sg_mix(uint64_t value)
{
	value = (value ^ value >> 30) * 0xbf58476d1ce4e5b9;
	value = (value ^ value >> 27) * 0x94d049bb133111eb;
	return value ^ value >> 31;
}

uint64_t sg_random(void)
{
	return sg_mix(sg_mix(sg_realtime_ns()) + ((uint64_t)getpid() << 32) + sg_monotonic_ns());
}

const char *sg_env_get(char *const *env, const char *name)
{
	for (; env && *env; env++) {
		const char *rest = sg_skip_prefix(*env, name);

		if (rest && *rest == '=')
			return rest + 1;
	}
	return NULL;
}

const char *sg_env_setting(char *const *env, const char *name)
{
	const char *value = sg_env_get(env, name);

	return value && *value ? value : NULL;
}
