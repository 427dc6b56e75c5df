/*
 * Files, clocks and the environment, through calls that glibc 2.17 and musl both have. Some
 * ordinary ones, such as fstat, would tie the shim to the glibc that built it.
 */
#pragma once

#include <errno.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/stat.h>

#define SG_US UINT64_C(1000) /* times are in nanoseconds */
#define SG_MS (1000 * SG_US)
#define SG_SECOND (1000 * SG_MS)

void sg_close_at(const int *fd);
void sg_free_at(void *pointer_to_pointer);

/* For locals that are released when they go out of scope. Both keep errno. */
#define SG_AUTO_CLOSE __attribute__((cleanup(sg_close_at), unused))
#define SG_AUTO_FREE __attribute__((cleanup(sg_free_at), unused))

static inline void sg_restore_errno(const int *saved)
{
	errno = *saved;
}

/* Puts errno back at the end of the block. */
#define SG_KEEP_ERRNO \
	const int kept_errno __attribute__((cleanup(sg_restore_errno), unused)) = errno

/* Reads a file of up to 16 MiB and terminates it. NULL and errno on failure. `size` may be NULL. */
char *sg_read_file(const char *path, size_t *size);

/* Reads the start of the file `directory`/`name` as trimmed text. False and errno on failure. */
bool sg_read_text(const char *directory, const char *name, char *text, size_t size);

bool sg_stat_fd(int fd, struct stat *status);

/* Does not follow a final symbolic link. */
bool sg_stat_at(int directory, const char *path, struct stat *status);

bool sg_has_standard_error(void);

/* Writes once, and a closed pipe raises no signal. */
void sg_write_quietly(int fd, const char *text, size_t size);

/* Whether RLIMIT_FSIZE allows a file of that size. A write past it would raise SIGXFSZ. */
bool sg_fits_size_limit(size_t size);

uint64_t sg_monotonic_ns(void);
uint64_t sg_realtime_ns(void);
uint64_t sg_uptime_ns(void); /* never set, and goes on while the machine is suspended */

/* Unique enough to name a job or a temporary file. */
uint64_t sg_random(void);

/* Scrambles a number: the same input gives the same output in every process. */
uint64_t sg_mix(uint64_t value);

/* The value of a variable in `env`, or NULL. Never calls getenv, which a program may replace. */
const char *sg_env_get(char *const *env, const char *name);

/* The same, with an empty value taken as unset. */
const char *sg_env_setting(char *const *env, const char *name);

static inline uint64_t sg_min(uint64_t a, uint64_t b)
{
	return a < b ? a : b;
}

static inline uint64_t sg_max(uint64_t a, uint64_t b)
{
	return a > b ? a : b;
}

/* These saturate, so that a huge size cannot wrap to a small one. `step` is a power of 2. */
static inline uint64_t sg_round_up(uint64_t bytes, uint64_t step)
{
	return (sg_min(bytes, UINT64_MAX - step + 1) + step - 1) & ~(step - 1);
}

static inline uint64_t sg_times(uint64_t a, uint64_t b)
{
	uint64_t product;

	return __builtin_mul_overflow(a, b, &product) ? UINT64_MAX : product;
}
