/*
 * The slot as AMD's two management libraries must show it: in slot order, whatever the job's own
 * variables say, as NVML does. Both list their GPUs by address, so indices have to be translated.
 */
#pragma once

#include "abi/smi.h"
#include "core/gpu/gpu.h"

/* For each of the slot's GPUs that a library finds, in slot order, the library's own index. */
struct sg_smi_order {
	uint32_t count;
	uint16_t own_index[SG_MAX_GPUS];
};

/* `addresses` are of the library's GPUs, each as domain << 32 | bus << 8 | device << 3 | function.
 */
void sg_smi_order_make(struct sg_smi_order *order, const uint64_t *addresses, uint32_t count);

/* The job's index for one of the library's own; the order's count if the job has none. */
uint32_t sg_smi_order_find(const struct sg_smi_order *order, uint32_t own_index);

/* Turns a list of the library's own indices into the job's, and drops those that it lacks. */
void sg_smi_order_translate(const struct sg_smi_order *order, uint32_t *indices, uint32_t *count);

/* Turn a library's figure for that kind of memory into the job's, if it has a cap there. */
void sg_smi_report_total(uint64_t address, int kind, uint64_t *bytes);
void sg_smi_report_used(uint64_t address, int kind, uint64_t *bytes);

/*
 * Whether a call that returns to `caller` is the program's, in a job that is enforced. The others
 * are the libraries' own, with their own indices: each calls its exports, and in a process that has
 * both, as PyTorch's does, libamd_smi's calls may land in librocm_smi64.
 */
bool sg_smi_is_programs_call(const void *caller);

/* Keeps a call from becoming a jump, after which the library's own would look like the program's.
 */
#define SG_STAY_ON_STACK(call)        \
	({                            \
		int result_ = (call); \
                                      \
		__asm__ volatile(""); \
		result_;              \
	})

/* No function that takes an index has more arguments than these, and none is a floating-point
 * number. */
#define SG_SMI_WORDS uintptr_t a0, uintptr_t a1, uintptr_t a2, uintptr_t a3

/* What the libraries get in place of stat and readdir, and NULL for any other name. */
void *sg_smi_import(const char *name);
