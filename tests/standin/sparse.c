/*
 * Stands in for a host with RAM for several cards' memory. With this preload, the zeros that
 * libcuda copies into a checkpoint's buffer take none. Other bytes are copied as ever.
 */
#include <dlfcn.h>
#include <stdbool.h>
#include <string.h>
#include <sys/mman.h>

#define EXPORT __attribute__((visibility("default")))
#define LEAST_SPARSE_COPY (64 << 10)

static bool is_zero(const char *bytes, size_t size)
{
	return !bytes[0] && memcmp(bytes, bytes + 1, size - 1) == 0;
}

EXPORT void *memcpy(void *to, const void *from, size_t size)
{
	static void *(*volatile move)(void *, const void *, size_t) = memmove;

	return size >= LEAST_SPARSE_COPY && is_zero(from, size) && is_zero(to, size)
	               ? to
	               : move(to, from, size);
}

EXPORT void *mmap(void *address, size_t size, int protection, int flags, int fd, off_t offset)
{
	__typeof__(mmap) *next = dlsym(RTLD_NEXT, "mmap");

	return next(address, size, protection, flags & ~MAP_POPULATE, fd, offset);
}

EXPORT __typeof__(mmap64) mmap64 __attribute__((alias("mmap")));
