/*
 * What the shim can see of a static CUDA runtime with two GPUs, for any processor and with chosen
 * prologues. Each function prints its arguments. With SWAPPED, two of them change places.
 */
#include <stdio.h>
#include <sys/mman.h>

typedef int call_fn(long, long, long, long, long, long, long, long);

#pragma GCC visibility push(hidden)
call_fn cudaSetDevice, bystander, cudaInitDevice, cudaDeviceGraphMemTrim, cudaDeviceSetMemPool;
call_fn cudaDeviceEnablePeerAccess, show;
int cudaGetDeviceCount(int *count);
#pragma GCC visibility pop
void use(void);

_Thread_local char page[4096] __attribute__((aligned(4096)));
void *import = shm_open;

/* clang-format off */
#if defined(__x86_64__)
#define PLAIN "push %rbp\n mov %rsp, %rbp\n push %r15\n pop %r15\n pop %rbp\n"
#define LANDING "endbr64\n sub $200, %rsp\n add $200, %rsp\n"
#define MOVING "push %r15\n push %r14\n mov %edi, %r14d\n push %r14\n pop %rdi\n pop %r14\n pop %r15\n"
#define RELATIVE "lea show(%rip), %rax\n nopl 0(%rax)\n jmp *%rax\n"
#define LOOPING "push %rbx\n mov %rsi, %rbx\n 1: mov %rbx, %rsi\n dec %rbx\n jnz 1b\n pop %rbx\n"
#define JUMP "jmp"
#else
#define PLAIN "stp x29, x30, [sp, -240]!\n ldp x29, x30, [sp], 240\n"
#define LANDING "hint 34\n sub sp, sp, 208\n add sp, sp, 208\n"
#define MOVING "stp x20, x19, [sp, -16]!\n ldp x20, x19, [sp], 16\n"
#define RELATIVE "adr x16, show\n br x16\n"
#define LOOPING "1: subs x1, x1, 1\n b.ne 1b\n"
#define JUMP "b"
#endif

#define FUNCTION(name, body)                                                   \
	".p2align 4\n .globl " #name "\n .type " #name ", %function\n" #name ":\n" \
	body JUMP " show\n nop\n nop\n .size " #name ", . - " #name "\n"

__asm__(".pushsection .text\n"
#ifdef SWAPPED
	FUNCTION(bystander, PLAIN "nop\n") FUNCTION(cudaSetDevice, PLAIN)
#else
	FUNCTION(cudaSetDevice, PLAIN) FUNCTION(bystander, PLAIN "nop\n")
#endif
	FUNCTION(cudaInitDevice, LANDING) FUNCTION(cudaDeviceGraphMemTrim, MOVING)
	FUNCTION(cudaDeviceSetMemPool, RELATIVE) FUNCTION(cudaDeviceEnablePeerAccess, LOOPING)
	".skip 128 << 10\n" /* the real one is larger still */
	".popsection");
/* clang-format on */

int show(long a, long b, long c, long d, long e, long f, long g, long h)
{
	return printf("%ld %ld %ld %ld %ld %ld %ld %ld", a, b, c, d, e, f, g, h);
}

int cudaGetDeviceCount(int *count)
{
	*count = 2;
	return 0;
}

void use(void)
{
	call_fn *functions[] = {cudaSetDevice, cudaInitDevice,       cudaDeviceGraphMemTrim,
	                        bystander,     cudaDeviceSetMemPool, cudaDeviceEnablePeerAccess};

	for (size_t i = 0; i < sizeof functions / sizeof *functions; i++)
		printf(" gave %d\n", functions[i](3, 10, 20, 30, 40, 50, 60, 70));
}

int main(void)
{
	use();
	return 0;
}
