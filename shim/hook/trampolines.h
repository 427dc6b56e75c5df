/*
 * A pool of numbered trampolines, for functions whose parameters are not known.
 *
 *   SG_TRAMPOLINES(count, ask)   is the body of `count` of them, SG_TRAMPOLINE_BYTES apart. Each
 *                                calls `ask` with its number, and jumps where that says.
 *
 * They keep every register that can hold an argument, vectors up to 128 bits.
 */
#pragma once

#include "hook/machine.h"

#define SG_TRAMPOLINE_BYTES 16

/* clang-format off */
#define SG_REPEAT(count, body)                  \
	".set .Lsg_number, 0\n"                 \
	".rept " #count "\n"                    \
	body                                    \
	".p2align 4\n"                          \
	".set .Lsg_number, .Lsg_number + 1\n"   \
	".endr\n"

#if defined(__x86_64__)

#define SG_EACH_VECTOR(line) ".irp n, 0, 1, 2, 3, 4, 5, 6, 7\n" line ".endr\n"

/* A variadic function finds the count of its vector arguments in rax. */
#define SG_TRAMPOLINES(count, ask)                                                               \
	SG_REPEAT(count, "endbr64\n mov $.Lsg_number, %r11d\n jmp 1f\n")                         \
	"1:\n"                                                                                   \
	SG_SAVE(rdi) SG_SAVE(rsi) SG_SAVE(rdx) SG_SAVE(rcx) SG_SAVE(r8) SG_SAVE(r9) SG_SAVE(rax) \
	"sub $128, %rsp\n .cfi_adjust_cfa_offset 128\n"                                          \
	SG_EACH_VECTOR("movups %xmm\\n, 16 * \\n(%rsp)\n")                                       \
	"mov %r11d, %edi\n"                                                                      \
	"call " #ask "\n"                                                                        \
	"mov %rax, %r11\n"                                                                       \
	SG_EACH_VECTOR("movups 16 * \\n(%rsp), %xmm\\n\n")                                       \
	"add $128, %rsp\n .cfi_adjust_cfa_offset -128\n"                                         \
	SG_RESTORE(rax) SG_RESTORE(r9) SG_RESTORE(r8) SG_RESTORE(rcx)                            \
	SG_RESTORE(rdx) SG_RESTORE(rsi) SG_RESTORE(rdi)                                          \
	"jmp *%r11\n"

#elif defined(__aarch64__)

#define SG_SAVE_VECTORS(a, b) "stp " #a ", " #b ", [sp, -32]!\n .cfi_adjust_cfa_offset 32\n"
#define SG_RESTORE_VECTORS(a, b) "ldp " #a ", " #b ", [sp], 32\n .cfi_adjust_cfa_offset -32\n"

#define SG_TRAMPOLINES(count, ask)                                                               \
	SG_REPEAT(count, SG_LANDING "mov w9, .Lsg_number\n b 1f\n")                              \
	"1:\n"                                                                                   \
	SG_ENTER SG_SAVE(x0, x1) SG_SAVE(x2, x3) SG_SAVE(x4, x5) SG_SAVE(x6, x7) SG_SAVE(x8, x9) \
	SG_SAVE_VECTORS(q0, q1) SG_SAVE_VECTORS(q2, q3)                                          \
	SG_SAVE_VECTORS(q4, q5) SG_SAVE_VECTORS(q6, q7)                                          \
	"mov w0, w9\n"                                                                           \
	"bl " #ask "\n"                                                                          \
	"mov x16, x0\n"                                                                          \
	SG_RESTORE_VECTORS(q6, q7) SG_RESTORE_VECTORS(q4, q5)                                    \
	SG_RESTORE_VECTORS(q2, q3) SG_RESTORE_VECTORS(q0, q1)                                    \
	SG_RESTORE(x8, x9) SG_RESTORE(x6, x7) SG_RESTORE(x4, x5) SG_RESTORE(x2, x3)              \
	SG_RESTORE(x0, x1) SG_LEAVE                                                              \
	"br x16\n"

#endif
/* clang-format on */
