/* An MI300A's CPU and GPU have one memory, so there ROCr's host memory is charged as the card's. */
#pragma once

#include "abi/hsa.h"
#include "hook/thread.h"
#include "job/recorder.h"

/* Whether the process sees such a card. */
extern atomic_bool sg_hsa_has_apu __attribute__((visibility("hidden")));

/* For each GPU, as ROCr starts. */
void sg_hsa_host_add_agent(hsa_agent_t agent, struct sg_card *card);

/* Before ROCr shuts down. */
void sg_hsa_host_forget(void);

/* The card to charge for memory from one of the host's pools. NULL if there is none. */
struct sg_card *sg_hsa_host_card(uint64_t pool);

/* How many of HIP's calls for pinned memory this thread is in. */
extern SG_THREAD_LOCAL unsigned sg_hsa_host_open_calls __attribute__((visibility("hidden")));

/* False if the request may be for a buffer of the runtime's own, without which it crashes. */
bool sg_hsa_host_may_refuse(uint64_t bytes);
