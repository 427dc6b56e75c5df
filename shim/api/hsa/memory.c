/* Charges ROCr's pools and virtual memory, from which HIP, OpenMP and AMD's OpenCL allocate. */
#include <stdlib.h>

#include "api/hsa/agents.h"
#include "api/hsa/host_memory.h"
#include "api/hsa/runtime.h"
#include "job/memory/blocks.h"
#include "job/memory/chunks.h"
#include "job/memory/mappings.h"
#include "job/memory/process_memory.h"

#define MOST_POOLS (4 * SG_MAX_GPUS)

static const struct sg_allocator allocator = {HSA_STATUS_ERROR_OUT_OF_RESOURCES, NULL};

/* The GPUs' pools. A region has its pool's handle. Written only while ROCr starts. */
static struct gpu_pool {
	uint64_t handle;
	struct sg_card *card;
	unsigned owner;
} * pools;
static atomic_int pool_count;

SG_BLOCKS(host_blocks); /* an MI300A's host memory, which is not charged in chunks */

static hsa_status_t add_pool(uint64_t handle, void *card)
{
	uint32_t segment = ~0u;
	size_t bytes = 0;

	real_hsa_amd_memory_pool_get_info(handle, HSA_AMD_MEMORY_POOL_INFO_SEGMENT, &segment);
	if (segment == HSA_AMD_SEGMENT_GLOBAL && pool_count < MOST_POOLS) {
		real_hsa_amd_memory_pool_get_info(handle, HSA_AMD_MEMORY_POOL_INFO_SIZE, &bytes);
		sg_quota_learn_size(card, bytes);
		pools[pool_count] =
			(struct gpu_pool){handle, card, sg_chunks_owner(card, (uintptr_t)&pools)};
		pool_count++;
	}
	return HSA_STATUS_SUCCESS;
}

static hsa_status_t add_agent(hsa_agent_t agent, void *unused)
{
	struct sg_card *card = sg_hsa_card(agent);

	(void)unused;
	if (card) {
		real_hsa_amd_agent_iterate_memory_pools(agent, add_pool, card);
		sg_hsa_host_add_agent(agent, card);
	}
	return HSA_STATUS_SUCCESS;
}

void sg_hsa_find_pools(void)
{
	if (!pools)
		pools = calloc(MOST_POOLS, sizeof *pools);
	if (pools)
		real_hsa_iterate_agents(add_agent, NULL);
	sg_hsa_overhead_start();
}

void sg_hsa_forget_memory(void)
{
	pool_count = 0;
	sg_chunks_drop((uintptr_t)&pools);
	sg_blocks_drop(&host_blocks, 0);
	sg_hsa_host_forget();
}

/* The host's pools have no card. */
static inline const struct gpu_pool *find(uint64_t handle)
{
	static const struct gpu_pool host_pool;

	for (const struct gpu_pool *pool = pools, *end = pool + pool_count; pool < end; pool++)
		if (pool->handle == handle)
			return pool;
	return &host_pool;
}

/*
 * ROCr takes its scratch memory with the first queue, and may make that queue by itself at any
 * time. So the scratch is part of the context's charge from the start.
 */
static struct sg_charge context_charge(struct sg_card *card)
{
	return (struct sg_charge){
		.allocator = &allocator, .card = card, .bytes = sg_hsa_context_bytes()};
}

/* Never refused, because HIP crashes when it gets no queue. */
void sg_hsa_charge_context(struct sg_card *card)
{
	struct sg_charge charge = context_charge(card);

	sg_quota_commit_context(&charge);
}

static __attribute__((noinline)) bool open_context(struct sg_card *card)
{
	return sg_quota_open_context(context_charge(card));
}

#define RESERVED(charge, call)                                               \
	(!(charge)->card || sg_process_memory_has_context((charge)->card) || \
	                 open_context((charge)->card)                        \
	         ? SG_RESERVED(charge, call)                                 \
	         : HSA_STATUS_ERROR_OUT_OF_RESOURCES)

/* ---- Pools ---- */

/* Only the newer call has flags. */
static hsa_status_t allocate(uint64_t pool, size_t bytes, const uint32_t *flags, void **address)
{
	return flags ? real_hsa_amd_memory_pool_allocate(pool, bytes, *flags, address)
	             : real_hsa_memory_allocate(pool, bytes, address);
}

/* Inside another charged call, such as hipMallocManaged, the memory is paid for already. */
static struct sg_card *host_card(uint64_t pool)
{
	return sg_quota_open_calls ? NULL : sg_hsa_host_card(pool);
}

static __attribute__((noinline)) hsa_status_t allocate_on_apu(uint64_t pool, size_t bytes,
                                                              const uint32_t *flags, void **address)
{
	struct sg_charge charge = {
		.allocator = &allocator, .card = host_card(pool), .bytes = bytes};
	hsa_status_t status = charge.card && !sg_hsa_host_may_refuse(bytes)
	                              ? allocate(pool, bytes, flags, address)
	                              : SG_RESERVED(&charge, allocate(pool, bytes, flags, address));

	if (status == HSA_STATUS_SUCCESS)
		sg_blocks_add(&host_blocks, (uintptr_t)*address, &charge, 0);
	return status;
}

#define ALLOCATE(name, parameters, arguments, flags)                                     \
	hsa_status_t on_##name parameters                                                \
	{                                                                                \
		const struct gpu_pool *from = find(pool);                                \
                                                                                         \
		if (!from->card && sg_hsa_has_apu)                                       \
			return allocate_on_apu(pool, bytes, flags, address);             \
                                                                                         \
		struct sg_charge charge = {.allocator = &allocator,                      \
		                           .card = from->card,                           \
		                           .bytes = sg_round_up(bytes, SG_CHUNK_BYTES)}; \
		hsa_status_t status = RESERVED(&charge, real_##name arguments);          \
                                                                                         \
		if (status == HSA_STATUS_SUCCESS && from->card)                          \
			sg_chunks_add((uintptr_t)*address, &charge, from->owner);        \
		return status;                                                           \
	}

ALLOCATE(hsa_amd_memory_pool_allocate,
         (uint64_t pool, size_t bytes, uint32_t flags, void **address),
         (pool, bytes, flags, address), &(uint32_t){flags})
ALLOCATE(hsa_memory_allocate, (uint64_t pool, size_t bytes, void **address), (pool, bytes, address),
         NULL)

static __attribute__((noinline)) hsa_status_t free_on_apu(hsa_status_t (*real)(void *),
                                                          void *address)
{
	return sg_blocks_have(&host_blocks, (uintptr_t)address)
	               ? SG_FREED(&host_blocks, (uintptr_t)address, real(address))
	               : SG_CHUNK_FREED((uintptr_t)address, real(address));
}

#define FREE(real)                                   \
	(sg_hsa_has_apu ? free_on_apu(real, address) \
	                : SG_CHUNK_FREED((uintptr_t)address, real(address)))

hsa_status_t on_hsa_amd_memory_pool_free(void *address)
{
	return FREE(real_hsa_amd_memory_pool_free);
}

hsa_status_t on_hsa_memory_free(void *address)
{
	return FREE(real_hsa_memory_free);
}

/* ---- Virtual memory ---- */

hsa_status_t on_hsa_amd_vmem_handle_create(uint64_t pool, size_t bytes, int type, uint64_t flags,
                                           uint64_t *handle)
{
	struct sg_charge charge = {.allocator = &allocator,
	                           .card = find(pool)->card ?: host_card(pool),
	                           .bytes = bytes};
	hsa_status_t status = RESERVED(
		&charge, real_hsa_amd_vmem_handle_create(pool, bytes, type, flags, handle));

	return sg_mappings_created(status, handle, &charge);
}

hsa_status_t on_hsa_amd_vmem_retain_alloc_handle(uint64_t *handle, void *address)
{
	return SG_MAPPINGS(real_hsa_amd_vmem_retain_alloc_handle(handle, address),
	                   sg_mappings_retained(*handle, (uintptr_t)address));
}

hsa_status_t on_hsa_amd_vmem_handle_release(uint64_t handle)
{
	return SG_MAPPINGS(real_hsa_amd_vmem_handle_release(handle), sg_mappings_released(handle));
}

hsa_status_t on_hsa_amd_vmem_map(void *address, size_t bytes, size_t offset, uint64_t handle,
                                 uint64_t flags)
{
	return SG_MAPPINGS(real_hsa_amd_vmem_map(address, bytes, offset, handle, flags),
	                   sg_mappings_mapped((uintptr_t)address, bytes, handle));
}

hsa_status_t on_hsa_amd_vmem_unmap(void *address, size_t bytes)
{
	return SG_MAPPINGS(real_hsa_amd_vmem_unmap(address, bytes),
	                   sg_mappings_unmapped((uintptr_t)address, bytes));
}

/* ---- Reports ---- */

/*
 * If HIP or AMD's OpenCL saw the cap as the pool's size, they would refuse a larger request by
 * themselves, and we could not say why. So they get the true size, and we change what they report.
 */
static hsa_status_t report_size(hsa_status_t status, uint64_t pool, bool is_size, void *value)
{
	if (status == HSA_STATUS_SUCCESS && is_size && !sg_hsa_has_runtime_above())
		sg_quota_report(find(pool)->card, value, NULL);
	return status;
}

hsa_status_t on_hsa_amd_memory_pool_get_info(uint64_t pool, int attribute, void *value)
{
	return report_size(real_hsa_amd_memory_pool_get_info(pool, attribute, value), pool,
	                   attribute == HSA_AMD_MEMORY_POOL_INFO_SIZE ||
	                           attribute == HSA_AMD_MEMORY_POOL_INFO_ALLOC_MAX_SIZE,
	                   value);
}

hsa_status_t on_hsa_region_get_info(uint64_t region, int attribute, void *value)
{
	return report_size(real_hsa_region_get_info(region, attribute, value), region,
	                   attribute == HSA_REGION_INFO_SIZE ||
	                           attribute == HSA_REGION_INFO_ALLOC_MAX_SIZE,
	                   value);
}

hsa_status_t on_hsa_agent_get_info(hsa_agent_t agent, int attribute, void *value)
{
	hsa_status_t status = real_hsa_agent_get_info(agent, attribute, value);

	if (status == HSA_STATUS_SUCCESS && attribute == HSA_AMD_AGENT_INFO_MEMORY_AVAIL) {
		sg_room_report(sg_hsa_card(agent), value);
		sg_quota_report(sg_hsa_card(agent), NULL, value);
	}
	if (status == HSA_STATUS_SUCCESS && attribute == HSA_AMD_AGENT_INFO_BDFID)
		sg_hip_agents_note(sg_hsa_card(agent), __builtin_return_address(0));
	return status;
}
