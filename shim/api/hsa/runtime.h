/* ROCr's hooks, and what its wrappers share. */
#pragma once

#include "abi/hsa.h"
#include "hook/library.h"
#include "hook/loader.h"
#include "job/recorder.h"

#define SG_HOOKS "api/hsa/hooks.def"
#include "api/declare_hooks.h"

extern struct sg_library sg_libhsa;

/* A signal's handle is its address. Its memory stays mapped after it is destroyed. */
static inline struct sg_hsa_signal *sg_hsa_signal(uint64_t handle)
{
	return (struct sg_hsa_signal *)handle;
}

/* The load is atomic because the device and other threads write headers too. */
static inline uint8_t sg_hsa_packet_type(const struct sg_hsa_packet *packet)
{
	return (uint8_t)__atomic_load_n(&packet->header, __ATOMIC_ACQUIRE);
}

static inline bool sg_hsa_is_value_barrier(const struct sg_hsa_packet *packet)
{
	return sg_hsa_packet_type(packet) == HSA_PACKET_TYPE_VENDOR_SPECIFIC &&
	       (uint8_t)(packet->header >> 16) == HSA_AMD_PACKET_TYPE_BARRIER_VALUE;
}

/* Whether HIP or AMD's OpenCL is loaded. If not, ROCr's caller is the program itself. */
static inline bool sg_hsa_has_runtime_above(void)
{
	return sg_loader_has("libamdhip64") || sg_loader_has("libamdocl64");
}

/* NULL if the agent is not a GPU. */
struct sg_card *sg_hsa_card(hsa_agent_t agent);

/* When ROCr has started. The first finds the cards, which the second needs. */
void sg_hsa_find_pools(void);
void sg_hsa_overhead_start(void);

/* What a process is charged for using a card at all: the allowance for ROCr's own memory. */
uint64_t sg_hsa_context_bytes(void);

/* When the process has made a queue on the card. */
void sg_hsa_charge_context(struct sg_card *card);

/* Before ROCr shuts down and frees them. */
void sg_hsa_forget_queues(void);
void sg_hsa_forget_memory(void);

/* The gate as ROCr's own functions see it: always open in a process that has only HIP's queues. */
extern atomic_uint sg_hsa_gate_is_closed __attribute__((visibility("hidden")));

/* For the gate: the queue's card, unless HIP's own gate has dealt with the launch. */
struct sg_card *sg_hsa_target(void *queue);
