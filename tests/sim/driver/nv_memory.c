/*
 * With $RIG_BYTES, device memory keeps what is copied to it or filled in. Each allocation is
 * backed by anonymous memory, in which pages of zeros cost the host nothing.
 */
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "engine.h"
#include "nv.h"

#define PIECE MIB

enum { UVM_MAP = 33, UVM_FREE = 34, UVM_UNMAP = 66 };

struct uvm_map_args {
	uint64_t base, length, offset;
	uint8_t gpus[256][36];
	uint64_t gpu_count;
	uint32_t fd, client, memory;
};

/* A range of GPU addresses, and the bytes behind it. */
static struct mapping {
	uint64_t base, length;
	char *bytes;
	struct mapping *next;
} * mappings;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

bool nv_keeps_bytes(void)
{
	static _Atomic int answer;

	if (!answer)
		answer = getenv("RIG_BYTES") ? 1 : -1;
	return answer > 0;
}

static void forget(uint64_t base, uint64_t length)
{
	for (struct mapping **link = &mappings, *mapping; (mapping = *link);) {
		if (mapping->base - base < length) {
			*link = mapping->next;
			free(mapping);
		} else {
			link = &mapping->next;
		}
	}
}

int nv_uvm_ioctl(unsigned long request, void *argument)
{
	const struct uvm_map_args *args = argument;

	if (!nv_keeps_bytes() ||
	    (request != UVM_MAP && request != UVM_UNMAP && request != UVM_FREE))
		return 0;

	char *bytes = request == UVM_MAP ? nv_bytes_of(args->client, args->memory) : NULL;

	pthread_mutex_lock(&lock);
	forget(args->base, request == UVM_FREE ? 1 : args->length);
	if (bytes) {
		struct mapping *mapping = zalloc(sizeof *mapping);

		*mapping =
			(struct mapping){args->base, args->length, bytes + args->offset, mappings};
		mappings = mapping;
	}
	pthread_mutex_unlock(&lock);
	return 0;
}

/* Shortens `*size` to what lies in one piece. Any other address is the host's own. */
static uint64_t translate(uint64_t address, uint64_t *size)
{
	for (const struct mapping *mapping = mappings; mapping; mapping = mapping->next) {
		uint64_t offset = address - mapping->base;

		if (offset < mapping->length) {
			*size = *size < mapping->length - offset ? *size : mapping->length - offset;
			return (uintptr_t)mapping->bytes + offset;
		}
	}
	return address;
}

static bool is_zero(const char *bytes, size_t size)
{
	return !bytes[0] && memcmp(bytes, bytes + 1, size - 1) == 0;
}

/* Zeros are not written over zeros, so a card's worth of them fits in a small host. */
static bool store(uint64_t to, const char *bytes, size_t size)
{
	static char before[PIECE];

	return (is_zero(bytes, size) && peek(to, before, size) && is_zero(before, size)) ||
	       poke(to, bytes, size);
}

static void repeat_pattern(char *piece, size_t size, const struct nv_copy *fill, uint64_t offset)
{
	size_t done = 0;

	for (; done < size && done < fill->pattern_bytes; done++)
		piece[done] = (char)(fill->pattern >> 8 * ((offset + done) % fill->pattern_bytes));
	for (; done < size; done *= 2)
		memcpy(piece + done, piece, done < size - done ? done : size - done);
}

static void copy_line(const struct nv_copy *copy, uint64_t from, uint64_t to)
{
	static char piece[PIECE];

	for (uint64_t done = 0, size; (size = copy->bytes - done); done += size) {
		size = size < PIECE ? size : PIECE;

		uint64_t source = copy->pattern_bytes ? 0 : translate(from + done, &size);
		uint64_t target = translate(to + done, &size);

		if (copy->pattern_bytes)
			repeat_pattern(piece, size, copy, done);
		if ((source && !peek(source, piece, size)) || !store(target, piece, size))
			trace("a copy of %lu bytes from %#lx to %#lx faults", size, from, to);
	}
}

void nv_copy_now(const struct nv_copy *copy)
{
	pthread_mutex_lock(&lock);
	for (uint64_t line = 0; line < copy->lines; line++)
		copy_line(copy, copy->from + line * copy->from_pitch,
		          copy->to + line * copy->to_pitch);
	pthread_mutex_unlock(&lock);
}

void nv_read(uint64_t address, void *to, size_t size)
{
	nv_copy_now(
		&(struct nv_copy){.from = address, .to = (uintptr_t)to, .bytes = size, .lines = 1});
}

static void finish_copy(const struct work *work)
{
	nv_copy_now((void *)work->address);
	free((void *)work->address);
}

void nv_copy(const struct gpu *gpu, const struct channel *channel, struct nv_copy *copy)
{
	engine_submit(
		gpu,
		(struct work){.queue = channel, .finish = finish_copy, .address = (uintptr_t)copy});
}
