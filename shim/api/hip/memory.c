/* Charges HIP's managed memory, which ROCr takes for the host's, and reports the cap. */
#include "api/hip/runtime.h"
#include "api/hsa/host_memory.h"
#include "job/memory/blocks.h"

#define POOL_STEP_BYTES (32 * SG_MIB)

static const struct sg_allocator allocator = {hipErrorOutOfMemory, NULL};
static atomic_bool has_managed;
SG_BLOCKS(managed);

hipError_t on_hipMallocManaged(void **address, size_t bytes, unsigned flags)
{
	struct sg_charge charge = {.allocator = &allocator,
	                           .card = bytes ? sg_hip_current_card() : NULL,
	                           .bytes = bytes};
	hipError_t result = SG_RESERVED(&charge, real_hipMallocManaged(address, bytes, flags));

	if (result == hipSuccess) {
		has_managed = true;
		sg_blocks_add(&managed, (uintptr_t)*address, &charge, (uintptr_t)charge.card);
	}
	return result;
}

/* Pinned memory is charged in api/hsa, which needs to know that the program asked for it. */
#define PINNED(name, parameters, arguments)                \
	hipError_t on_##name parameters                    \
	{                                                  \
		sg_hsa_host_open_calls++;                  \
                                                           \
		hipError_t result = real_##name arguments; \
                                                           \
		sg_hsa_host_open_calls--;                  \
		return result;                             \
	}

PINNED(hipHostMalloc, (void **address, size_t bytes, unsigned flags), (address, bytes, flags))
PINNED(hipHostAlloc, (void **address, size_t bytes, unsigned flags), (address, bytes, flags))
PINNED(hipExtHostAlloc, (void **address, size_t bytes, unsigned flags), (address, bytes, flags))
PINNED(hipMallocHost, (void **address, size_t bytes), (address, bytes))
PINNED(hipMemAllocHost, (void **address, size_t bytes), (address, bytes))

static bool pool_has_room(void *pool, uint64_t bytes)
{
	uint64_t reserved = 0, used = 0;
	int device = 0;

	if (!pool && (real_hipGetDevice(&device) || real_hipDeviceGetMemPool(&pool, device)))
		return false;
	real_hipMemPoolGetAttribute(pool, hipMemPoolAttrReservedMemCurrent, &reserved);
	real_hipMemPoolGetAttribute(pool, hipMemPoolAttrUsedMemCurrent, &used);
	return reserved > used && reserved - used >= bytes;
}

/* HIP 7.2 damages a pool if it fails to grow, so what cannot fit is refused before HIP sees it. */
static bool pool_may_try(void *pool, size_t bytes, void *stream)
{
	struct sg_charge charge = {.allocator = &allocator,
	                           .card = sg_hip_current_card(),
	                           .bytes = sg_round_up(bytes, POOL_STEP_BYTES)};
	int capture = 0;

	if (!charge.card || sg_quota_fits(charge.card, charge.bytes) ||
	    real_hipStreamIsCapturing(stream, &capture) || capture || pool_has_room(pool, bytes))
		return true;
	if (!sg_quota_reserve(&charge))
		return false;
	sg_quota_cancel(&charge);
	return true;
}

hipError_t on_hipMallocAsync(void **address, size_t bytes, void *stream)
{
	return pool_may_try(NULL, bytes, stream) ? real_hipMallocAsync(address, bytes, stream)
	                                         : hipErrorOutOfMemory;
}

hipError_t on_hipMallocFromPoolAsync(void **address, size_t bytes, void *pool, void *stream)
{
	return pool_may_try(pool, bytes, stream)
	               ? real_hipMallocFromPoolAsync(address, bytes, pool, stream)
	               : hipErrorOutOfMemory;
}

static __attribute__((noinline)) hipError_t free_managed(void *address)
{
	return SG_FREED(&managed, (uintptr_t)address, real_hipFree(address));
}

hipError_t on_hipFree(void *address)
{
	return has_managed ? free_managed(address) : real_hipFree(address);
}

hipError_t on_hipDeviceReset(void)
{
	struct sg_card *card = has_managed ? sg_hip_current_card() : NULL;
	hipError_t result = real_hipDeviceReset();

	if (card && result == hipSuccess)
		sg_blocks_drop(&managed, (uintptr_t)card);
	return result;
}

hipError_t on_hipMemGetInfo(size_t *free_bytes, size_t *total_bytes)
{
	hipError_t result = real_hipMemGetInfo(free_bytes, total_bytes);

	if (result == hipSuccess)
		sg_quota_report(sg_hip_current_card(), total_bytes, free_bytes);
	return result;
}

static hipError_t report_total(hipError_t result, void *answer, size_t offset, int device)
{
	if (result == hipSuccess)
		sg_quota_report(sg_hip_card(device), (void *)((char *)answer + offset), NULL);
	return result;
}

hipError_t on_hipDeviceTotalMem(size_t *bytes, int device)
{
	return report_total(real_hipDeviceTotalMem(bytes, device), bytes, 0, device);
}

#define PROPERTIES(name, offset)                                                                  \
	hipError_t on_##name(void *properties, int device)                                        \
	{                                                                                         \
		return report_total(real_##name(properties, device), properties, offset, device); \
	}

PROPERTIES(hipGetDeviceProperties, SG_HIP_R0000_TOTAL_OFFSET)
PROPERTIES(hipGetDevicePropertiesR0000, SG_HIP_R0000_TOTAL_OFFSET)
PROPERTIES(hipGetDevicePropertiesR0600, SG_HIP_R0600_TOTAL_OFFSET)

/* HIP cuts the size to 32 bits. */
hipError_t on_hipDeviceGetAttribute(int *value, int attribute, int device)
{
	hipError_t result = real_hipDeviceGetAttribute(value, attribute, device);
	uint64_t bytes = UINT64_MAX;

	if (result == hipSuccess && attribute == hipDeviceAttributeTotalGlobalMem &&
	    sg_quota_report(sg_hip_card(device), &bytes, NULL))
		*value = (int)bytes;
	return result;
}
