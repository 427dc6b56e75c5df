/*
 * The machine code of a detour, for each processor: which first instructions of a function may
 * move, the jump that takes their place, and the stub to which it leads. Only detour.c includes it.
 *
 *   SG_JUMP_BYTES, SG_JUMP_REACH  a jump's size, and how far it may go in either direction
 *   SG_LANDING_CODE               what marks the target of an indirect call; 4 bytes
 *   SG_STUB_CODE                  loads the word 16 bytes on, and jumps to the word after that
 *   SG_CALL_WITH_WORDS            the body to which a stub jumps. The loaded word points to a
 *                                 function, which is called with that word and with an array of
 *                                 the first eight arguments.
 *
 *   sg_prologue_movable(code, size)    How many bytes make room for a jump, in a function of that
 *                                      size. 0 unless all of them run the same at any address.
 *   sg_prologue_jump(code, from, to)   Encodes a jump.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <string.h>

#include "hook/machine.h"

#if defined(__x86_64__)

#define SG_JUMP_BYTES 5
#define SG_JUMP_REACH (UINT64_C(1) << 31)
#define SG_LANDING_CODE "\xf3\x0f\x1e\xfa" /* endbr64 */

/* clang-format off */
#define SG_STUB_CODE                                           \
	"\x4c\x8b\x1d\x09\x00\x00\x00" /* mov 9(%rip), %r11 */ \
	"\xff\x25\x0b\x00\x00\x00"     /* jmp *11(%rip) */

#define SG_CALL_WITH_WORDS                                                           \
	SG_LANDING                                                                   \
	".rept 2\n pushq 16(%rsp)\n .cfi_adjust_cfa_offset 8\n .endr\n"              \
	SG_SAVE(r9) SG_SAVE(r8) SG_SAVE(rcx) SG_SAVE(rdx) SG_SAVE(rsi) SG_SAVE(rdi)  \
	"mov %rsp, %rsi\n"                                                           \
	"mov %r11, %rdi\n"                                                           \
	SG_SAVE(rdi)                                                                 \
	"call *(%rdi)\n"                                                             \
	"add $72, %rsp\n .cfi_adjust_cfa_offset -72\n"                               \
	"ret\n"
/* clang-format on */

#define SG_LONGEST_MOVABLE 7

/* Each gives the instruction's length, or 0 if it is of another kind. 0x40 to 0x4f are prefixes. */
static inline size_t sg_prologue_grows_stack(const uint8_t *code)
{
	size_t prefix = (code[0] & 0xf0) == 0x40;

	if ((code[prefix] & 0xf8) == 0x50) /* push a register */
		return prefix + 1;
	if (memcmp(code, "\x48\x83\xec", 3) == 0) /* sub $byte, %rsp */
		return 4;
	return memcmp(code, "\x48\x81\xec", 3) == 0 ? 7 : 0; /* sub $word, %rsp */
}

static inline size_t sg_prologue_copies_register(const uint8_t *code)
{
	size_t prefix = (code[0] & 0xf0) == 0x40;

	return code[prefix] == 0x89 && code[prefix + 1] >= 0xc0 ? prefix + 2 : 0;
}

/*
 * Nothing may jump into the moved bytes. No loop begins before the frame is complete, so the last
 * moved instruction or a later one must still grow the stack.
 */
static inline size_t sg_prologue_movable(const uint8_t *code, size_t size)
{
	for (size_t end = 0, moved = 0; end + SG_LONGEST_MOVABLE <= size;) {
		size_t growing = sg_prologue_grows_stack(code + end);
		size_t length = growing ?: sg_prologue_copies_register(code + end);

		if (!length)
			break;
		end += length;
		if (moved < SG_JUMP_BYTES)
			moved = end;
		if (growing && moved >= SG_JUMP_BYTES)
			return moved;
	}
	return 0;
}

static inline void sg_prologue_jump(uint8_t *code, const void *from, const void *to)
{
	uint32_t distance = (uint32_t)((uintptr_t)to - (uintptr_t)from - SG_JUMP_BYTES);

	code[0] = 0xe9;
	memcpy(code + 1, &distance, sizeof distance);
}

#elif defined(__aarch64__)

#define SG_JUMP_BYTES 4
#define SG_JUMP_REACH (UINT64_C(1) << 27)
#define SG_LANDING_CODE "\x5f\x24\x03\xd5" /* bti c */

/* clang-format off */
#define SG_STUB_CODE                             \
	"\x89\x00\x00\x58" /* ldr x9, . + 16 */  \
	"\xb0\x00\x00\x58" /* ldr x16, . + 20 */ \
	"\x00\x02\x1f\xd6" /* br x16 */

#define SG_CALL_WITH_WORDS                                              \
	SG_LANDING SG_ENTER                                             \
	SG_SAVE(x6, x7) SG_SAVE(x4, x5) SG_SAVE(x2, x3) SG_SAVE(x0, x1) \
	"mov x1, sp\n"                                                  \
	"mov x0, x9\n"                                                  \
	"ldr x9, [x0]\n"                                                \
	"blr x9\n"                                                      \
	"add sp, sp, 64\n .cfi_adjust_cfa_offset -64\n"                 \
	SG_LEAVE                                                        \
	"ret\n"
/* clang-format on */

static inline size_t sg_prologue_movable(const uint8_t *code, size_t size)
{
	uint32_t first = 0;

	if (size > SG_JUMP_BYTES)
		memcpy(&first, code, sizeof first);

	bool saves_pair = (first & 0xffe003e0) == 0xa9a003e0; /* stp xA, xB, [sp, -N]! */
	bool makes_room = (first & 0xff8003ff) == 0xd10003ff; /* sub sp, sp, N */

	return saves_pair || makes_room ? SG_JUMP_BYTES : 0;
}

static inline void sg_prologue_jump(uint8_t *code, const void *from, const void *to)
{
	uint32_t jump = 0x14000000 | (((uintptr_t)to - (uintptr_t)from) >> 2 & 0x03ffffff);

	memcpy(code, &jump, sizeof jump);
}

#endif
