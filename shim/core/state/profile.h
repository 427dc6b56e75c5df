/* What a ledger keeps so that `slotgpu job` can explain the job, and say what to request next. */
#pragma once

#include "core/base/process.h"
#include "core/state/timeline.h"

#define SG_PROFILE_PROCESSES 4

/* How a scheduler gave the job its GPUs. All zeros for a job that none started. */
struct sg_origin {
	char scheduler[16];
	char short_id[32];        /* what `squeue` prints, once Slurm has been asked */
	uint32_t shares_per_card; /* 0 where cards are not divided */
	uint32_t has_slivers;     /* a job can ask the node for an amount of GPU memory */
	uint32_t node_count;
};

/* One for each of the ledger's GPUs. */
struct sg_profile {
	struct sg_process processes[SG_PROFILE_PROCESSES]; /* some that have used the card */

	_Atomic uint64_t limit_wait_ns; /* the part of the time held back that its own limit took */
	_Atomic int64_t crowded_ns;     /* for which its work waited on the card for others' */
	_Atomic uint64_t memory_wait_ns; /* for which an allocation waited for room */

	/* `wanted_pages` is what the job would have held after the last refused request. */
	_Atomic uint64_t cap_refusals, full_refusals, wanted_pages;
	_Atomic uint64_t first_refusal_ns, last_refusal_ns; /* of sg_ledger_now_ns */

	/* The largest request that raised the peak, and a framework that may have made it. */
	_Atomic uint64_t largest_pages, preallocator;

	struct sg_timeline timeline;
};

/* Frameworks that take most of a card at their start, whatever they need. */
enum sg_preallocator { SG_NO_PREALLOCATOR, SG_JAX, SG_TENSORFLOW, SG_VLLM, SG_PREALLOCATOR_COUNT };
