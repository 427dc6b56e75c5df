/* All that depends on the processor: the relocations that hold addresses, and the trampolines. */
#pragma once

#include <elf.h>
#include <sys/syscall.h>

/*
 * Each processor defines the bodies of four functions, none of which touches the stack's
 * arguments or the return address:
 *
 *   SG_ASK_AND_JUMP(ask)    calls `ask` with its own arguments, and jumps where that says.
 *   SG_JUMP_UNLESS(word, real, argument, slow)
 *                           jumps to the function in the variable `real`, unless the 32-bit `word`
 *                           is set. Then it goes to `slow`, whose body is the last one.
 *   SG_JUMP_EITHER(word, real, instead)
 *                           the same, but it goes to any function, `instead`.
 *   SG_WAIT_AND_JUMP(wait)  calls wait(first argument, argument), and then jumps to `real`.
 *
 * They keep the integer argument registers only.
 *
 * sg_machine_call is a system call without an import.
 * sg_machine_flush_stores orders earlier stores before later ones, also in a device's memory.
 * sg_machine_tick is a number that changes about every 8 ms, and takes no call to read.
 * sg_machine_thread_pointer is the address from which this thread's variables are found.
 */

/* clang-format off */
#define SG_ASSEMBLY(name, visibility, body) \
	__asm__(".pushsection .text\n"      \
		".p2align 4\n"              \
		".globl " name "\n"         \
		visibility                  \
		".type " name ", %function\n" \
		name ":\n"                  \
		".cfi_startproc\n"          \
		body                        \
		".cfi_endproc\n"            \
		".size " name ", . - " name "\n" \
		".popsection")
#define SG_EXPORTED_ASSEMBLY(name, body) SG_ASSEMBLY(#name, "", body)
#define SG_HIDDEN_ASSEMBLY(name, body) SG_ASSEMBLY(#name, ".hidden " #name "\n", body)

#if defined(__x86_64__)

#define SG_R_CALL R_X86_64_JUMP_SLOT
#define SG_R_ADDRESS R_X86_64_GLOB_DAT
#define SG_R_DATA R_X86_64_64

/* As the compiler's own functions have it. */
#ifdef __CET__
#define SG_LANDING "endbr64\n"
#else
#define SG_LANDING ""
#endif

/* An odd number of pushes leaves the stack aligned for a call. */
#define SG_SAVE(name) "push %" #name "\n .cfi_adjust_cfa_offset 8\n"
#define SG_RESTORE(name) "pop %" #name "\n .cfi_adjust_cfa_offset -8\n"

#define SG_ASK_AND_JUMP(ask)                            \
	SG_LANDING                                      \
	SG_SAVE(rdi) SG_SAVE(rsi) SG_SAVE(rdx)          \
	"call " #ask "\n"                               \
	SG_RESTORE(rdx) SG_RESTORE(rsi) SG_RESTORE(rdi) \
	"jmp *%rax\n"

#define SG_JUMP_EITHER(word, real, instead) \
	SG_LANDING                          \
	"cmpl $0, " #word "(%rip)\n"        \
	"jne " #instead "\n"                \
	"jmp *" #real "(%rip)\n"

#define SG_JUMP_UNLESS(word, real, argument, slow) \
	SG_LANDING                                 \
	"cmpl $0, " #word "(%rip)\n"               \
	"jne 1f\n"                                 \
	"jmp *" #real "(%rip)\n"                   \
	"1: mov " #real "(%rip), %r11\n"           \
	"lea " #argument "(%rip), %r10\n"          \
	"jmp " #slow "\n"

#define SG_WAIT_AND_JUMP(wait)                                                                   \
	SG_SAVE(rdi) SG_SAVE(rsi) SG_SAVE(rdx) SG_SAVE(rcx) SG_SAVE(r8) SG_SAVE(r9) SG_SAVE(r11) \
	"mov %r10, %rsi\n"                                                                       \
	"call " #wait "\n"                                                                       \
	SG_RESTORE(r11) SG_RESTORE(r9) SG_RESTORE(r8) SG_RESTORE(rcx)                            \
	SG_RESTORE(rdx) SG_RESTORE(rsi) SG_RESTORE(rdi)                                          \
	"jmp *%r11\n"

static inline long sg_machine_call(long number, void *argument)
{
	__asm__ volatile("syscall" : "+a"(number) : "D"(argument) : "rcx", "r11", "memory");
	return number;
}

static inline void sg_machine_flush_stores(void)
{
	__asm__ volatile("sfence" : : : "memory");
}

static inline unsigned sg_machine_tick(void)
{
	unsigned low, high;

	__asm__ volatile("rdtsc\n shld $8, %0, %1" : "=a"(low), "=d"(high));
	return high;
}

static inline unsigned long sg_machine_thread_pointer(void)
{
	unsigned long pointer;

	__asm__("mov %%fs:0, %0" : "=r"(pointer));
	return pointer;
}

#elif defined(__aarch64__)

#define SG_R_CALL R_AARCH64_JUMP_SLOT
#define SG_R_ADDRESS R_AARCH64_GLOB_DAT
#define SG_R_DATA R_AARCH64_ABS64

/* "bti c", for assemblers that do not know it. It admits jumps through x16 and x17 only. */
#define SG_LANDING "hint 34\n"

#define SG_SAVE(a, b) "stp " #a ", " #b ", [sp, -16]!\n .cfi_adjust_cfa_offset 16\n"
#define SG_RESTORE(a, b) "ldp " #a ", " #b ", [sp], 16\n .cfi_adjust_cfa_offset -16\n"
#define SG_ENTER SG_SAVE(x29, x30) ".cfi_offset x29, -16\n .cfi_offset x30, -8\n mov x29, sp\n"
#define SG_LEAVE SG_RESTORE(x29, x30) ".cfi_restore x29\n .cfi_restore x30\n"

#define SG_ASK_AND_JUMP(ask)                \
	SG_LANDING SG_ENTER SG_SAVE(x0, x1) \
	"bl " #ask "\n"                     \
	"mov x16, x0\n"                     \
	SG_RESTORE(x0, x1) SG_LEAVE         \
	"br x16\n"

#define SG_JUMP_EITHER(word, real, instead) \
	SG_LANDING                          \
	"adrp x9, " #word "\n"              \
	"ldr w9, [x9, :lo12:" #word "]\n"   \
	"cbnz w9, 1f\n"                     \
	"adrp x16, " #real "\n"             \
	"ldr x16, [x16, :lo12:" #real "]\n" \
	"br x16\n"                          \
	"1: b " #instead "\n"

#define SG_JUMP_UNLESS(word, real, argument, slow) \
	SG_LANDING                                 \
	"adrp x9, " #word "\n"                     \
	"ldr w9, [x9, :lo12:" #word "]\n"          \
	"adrp x16, " #real "\n"                    \
	"ldr x16, [x16, :lo12:" #real "]\n"        \
	"cbnz w9, 1f\n"                            \
	"br x16\n"                                 \
	"1: mov x10, x16\n"                        \
	"adrp x9, " #argument "\n"                 \
	"add x9, x9, :lo12:" #argument "\n"        \
	"b " #slow "\n"

#define SG_WAIT_AND_JUMP(wait)                                                                    \
	SG_ENTER SG_SAVE(x0, x1) SG_SAVE(x2, x3) SG_SAVE(x4, x5) SG_SAVE(x6, x7) SG_SAVE(x8, x10) \
	"mov x1, x9\n"                                                                            \
	"bl " #wait "\n"                                                                          \
	SG_RESTORE(x8, x16) SG_RESTORE(x6, x7) SG_RESTORE(x4, x5) SG_RESTORE(x2, x3)              \
	SG_RESTORE(x0, x1) SG_LEAVE                                                               \
	"br x16\n"

static inline long sg_machine_call(long number, void *argument)
{
	register long x8 __asm__("x8") = number;
	register long x0 __asm__("x0") = (long)argument;

	__asm__ volatile("svc 0" : "+r"(x0) : "r"(x8) : "memory");
	return x0;
}

static inline void sg_machine_flush_stores(void)
{
	__asm__ volatile("dmb oshst" : : : "memory");
}

static inline unsigned sg_machine_tick(void)
{
	unsigned long count, per_second;

	__asm__ volatile("mrs %0, cntvct_el0\n mrs %1, cntfrq_el0" : "=r"(count), "=r"(per_second));
	return (unsigned)(count / (per_second / 128 + 1));
}

static inline unsigned long sg_machine_thread_pointer(void)
{
	unsigned long pointer;

	__asm__("mrs %0, tpidr_el0" : "=r"(pointer));
	return pointer;
}

#else
#error "the shim runs on x86-64 and aarch64; another processor needs a part in this file"
#endif
/* clang-format on */
