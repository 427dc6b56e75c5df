/* What CUDA's allocators share. */
#pragma once

#include "api/cuda/driver.h"
#include "job/memory/blocks.h"
#include "job/memory/chunks.h"

/* Pools and graphs take memory from the card in steps of this size. */
#define SG_CUDA_POOL_STEP (32 * SG_MIB)

extern const struct sg_allocator sg_cuda_allocator;

/* The calling thread's context. `card` is NULL if it has none. */
struct sg_cuda_current_context {
	struct sg_card *card;
	CUdevice device;
	uintptr_t owner; /* the context whose end frees what is allocated now */
	unsigned chunk_owner;
};

const struct sg_cuda_current_context *sg_cuda_current(void);

/* The device on which a stream's work runs. SG_UNKNOWN on failure, or during a capture. */
CUdevice sg_cuda_stream_device(CUstream stream);

/* The card at that location, or NULL if the memory there is not on a card. */
struct sg_card *sg_cuda_card_at(const struct sg_location *location);

/*
 * Memory is owned by the context whose end frees it. An owner's key is the context's handle, or for
 * a primary context this number.
 */
#define SG_CUDA_PRIMARY(device) ((uintptr_t)(device) + 1)

/* The charge for a new context, which is empty if that owner exists. */
struct sg_charge sg_cuda_context_charge(CUdevice device, uintptr_t owner);

/* Ends the reservation of a call that was to make a context. `owner` is 0 if it failed. */
void sg_cuda_owner_began(uintptr_t owner, const struct sg_charge *charge);
void sg_cuda_owner_ended(uintptr_t owner);

/* Ends the reservation for an array. */
void sg_cuda_object_add(const void *object, const struct sg_charge *charge);
CUresult sg_cuda_object_destroy(CUresult (*real)(void *), void *object);

/* ---- overhead.c ---- */

/* What libcuda gets in place of ioctl; NULL for any other name. */
void *sg_cuda_overhead_import(const char *name);

/* When libcuda is loaded anew. */
void sg_cuda_overhead_forget(void);

/* Around a call that may make a context. Its charge becomes the allowance. */
void sg_cuda_overhead_begin(struct sg_charge *charge);
void sg_cuda_overhead_end(void);

/* ---- pools.c ---- */

extern atomic_bool sg_cuda_has_pools __attribute__((visibility("hidden")));

/* After memory was freed, in the order of `stream` or at once. */
void sg_cuda_pools_freed(CUdeviceptr address, bool is_async, CUstream stream);

/* Charges what the pools hold now; with `trim`, after they have given back what they can. */
void sg_cuda_pools_refresh(bool trim);

/* ---- graphs.c ---- */

void sg_cuda_graphs_refresh(bool trim);
