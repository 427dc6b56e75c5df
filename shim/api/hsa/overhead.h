/* Finds ROCr's own device memory among its calls to the kernel driver, for job/memory/overhead.h.
 */
#ifndef SG_API_HSA_OVERHEAD_H
#define SG_API_HSA_OVERHEAD_H

#include <stdint.h>

/* When ROCr has started, and its cards are known. */
void sg_hsa_overhead_start(void);

/* What a process is charged for using a card at all: the allowance for ROCr's own memory. */
uint64_t sg_hsa_context_bytes(void);

#endif
