#include "api/hsa/host_memory.h"

#include "api/hsa/runtime.h"
#include "job/memory/process_memory.h"

#define LARGEST_OWN_BYTES (16 * SG_MIB)
#define MI300A_CHIP_ID 0x74a0
#define MOST_POOLS 8

/* Written only while ROCr starts. */
static struct apu {
	struct sg_card *card;
	uint64_t pools[MOST_POOLS]; /* of its own CPU */
	int pool_count;
} apus[SG_MAX_GPUS];
static atomic_int apu_count;

atomic_bool sg_hsa_has_apu;
SG_THREAD_LOCAL unsigned sg_hsa_host_open_calls;

static hsa_status_t add_pool(uint64_t pool, void *data)
{
	struct apu *apu = data;

	if (apu->pool_count < MOST_POOLS)
		apu->pools[apu->pool_count++] = pool;
	return HSA_STATUS_SUCCESS;
}

void sg_hsa_host_add_agent(hsa_agent_t agent, struct sg_card *card)
{
	hsa_agent_t cpu = {0};
	uint32_t chip = 0;

	real_hsa_agent_get_info(agent, HSA_AMD_AGENT_INFO_CHIP_ID, &chip);
	if (chip != MI300A_CHIP_ID || apu_count == SG_MAX_GPUS)
		return;
	apus[apu_count] = (struct apu){.card = card};
	real_hsa_agent_get_info(agent, HSA_AMD_AGENT_INFO_NEAREST_CPU, &cpu);
	if (cpu.handle)
		real_hsa_amd_agent_iterate_memory_pools(cpu, add_pool, &apus[apu_count]);
	apu_count++;
	sg_hsa_has_apu = true;
}

void sg_hsa_host_forget(void)
{
	sg_hsa_has_apu = false;
	apu_count = 0;
}

/*
 * Prefers a card in the slot, then one whose CPU owns the pool, then one that the process uses,
 * since partitions share a CPU. So memory on another package is still charged to the job.
 */
static int rank(const struct apu *apu, uint64_t pool)
{
	bool is_local = false;

	for (int i = 0; i < apu->pool_count; i++)
		is_local |= apu->pools[i] == pool;
	return 4 * apu->card->is_in_slot + 2 * is_local + sg_process_memory_has_context(apu->card);
}

struct sg_card *sg_hsa_host_card(uint64_t pool)
{
	const struct apu *best = NULL;

	for (const struct apu *apu = apus, *end = apus + apu_count; apu < end; apu++)
		if (!best || rank(apu, pool) > rank(best, pool))
			best = apu;
	return best ? best->card : NULL;
}

bool sg_hsa_host_may_refuse(uint64_t bytes)
{
	return sg_hsa_host_open_calls || bytes > LARGEST_OWN_BYTES || !sg_hsa_has_runtime_above();
}
