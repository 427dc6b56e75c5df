/* HIP's hooks, and what its wrappers share. */
#pragma once

#include "abi/hip.h"
#include "job/recorder.h"

#define SG_HOOKS "api/hip/hooks.def"
#include "api/declare_hooks.h"

/* NULL if the device is not the slot's. */
struct sg_card *sg_hip_card(int device);

/* The same for the calling thread's device. */
struct sg_card *sg_hip_current_card(void);

/*
 * The card whose gate a launch must pass. HIP has its own gate because a wait inside ROCr would
 * also block threads that only synchronise.
 */
struct sg_card *sg_hip_target(void *unused);
