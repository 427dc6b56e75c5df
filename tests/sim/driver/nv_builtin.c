/*
 * libcuda makes most fills, and copies within a card, with kernels of its own. No GPU code runs
 * here, so where bytes are kept those kernels are known by a hash of their first instructions, and
 * their effect is written out. The hashes are those of NV_DRIVER_VERSION.
 */
#include <stdlib.h>

#include "engine.h"
#include "nv.h"

#define HASHED_WORDS 32
#define BLOCK_BYTES 4096 /* what one block of a bulk copy moves */

#define FILL_WORDS 0x19fb01b736d66923
#define FILL_BYTES 0x069ecc2472a026a9
#define COPY_BLOCKS 0x26400d8b728558f2
#define COPY_UNALIGNED_BLOCKS 0xebafe43738092c16
#define COPY_WORDS 0x4f256f12726879ae
#define COPY_BYTES 0xfb4c297d533c98d7
#define COPY_BYTES_WORDS_BYTES 0x7504d07bfa994ab0
#define COPY_EDGES 0xbbbff87321177803 /* what lies before and after the blocks */

static uint64_t hash_code(uint64_t address)
{
	uint64_t code[HASHED_WORDS] = {0}, hash = 0;

	nv_read(address, code, sizeof code);
	for (size_t i = 0; i < COUNT(code); i++)
		hash = hash * 31 + code[i];
	return hash;
}

static void copy(uint64_t to, uint64_t from, uint64_t bytes)
{
	nv_copy_now(&(struct nv_copy){.from = from, .to = to, .bytes = bytes, .lines = 1});
}

static void fill(const struct nv_kernel *kernel, const uint64_t *argument, uint64_t unit)
{
	nv_copy_now(&(struct nv_copy){.to = argument[0],
	                              .bytes = argument[2] * unit,
	                              .lines = kernel->blocks_y,
	                              .to_pitch = argument[3],
	                              .pattern = (uint32_t)argument[1],
	                              .pattern_bytes = 4});
}

static void finish_kernel(const struct work *work)
{
	struct nv_kernel *kernel = (void *)work->address;
	uint64_t argument[5] = {0}, hash = hash_code(kernel->code);

	nv_read(kernel->arguments, argument, sizeof argument);
	if (hash == FILL_WORDS || hash == FILL_BYTES)
		fill(kernel, argument, hash == FILL_WORDS ? 4 : 1);
	if (hash == COPY_BLOCKS || hash == COPY_UNALIGNED_BLOCKS)
		copy(argument[0], argument[1],
		     (uint64_t)kernel->blocks_x * kernel->blocks_y * BLOCK_BYTES);
	if (hash == COPY_WORDS || hash == COPY_BYTES || hash == COPY_EDGES)
		copy(argument[0], argument[1], argument[2] * (hash == COPY_WORDS ? 4 : 1));
	if (hash == COPY_BYTES_WORDS_BYTES)
		copy(argument[0], argument[1], argument[2] + 4 * argument[3] + argument[4]);
	if (hash == COPY_EDGES)
		copy(argument[0] + argument[2] + argument[3],
		     argument[1] + argument[2] + argument[3], argument[4]);
	free(kernel);
}

void nv_builtin_attach(struct work *work, struct nv_kernel kernel)
{
	struct nv_kernel *kept = zalloc(sizeof *kept);

	*kept = kernel;
	work->address = (uintptr_t)kept;
	work->finish = finish_kernel;
}
