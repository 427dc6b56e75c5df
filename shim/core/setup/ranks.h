/*
 * The ranks of a Slurm step with --gpus-per-task. Each is told only of its own GPUs, but they talk
 * peer to peer, and the boundary is the job. So a rank's slot is all that the job has on this
 * node, and its visibility variable starts it on its own.
 */
#pragma once

#include "core/gpu/visibility.h"
#include "core/setup/slot.h"
#include "core/state/ledger.h"

/*
 * Waits a bounded time until the job's ledger has `expected` GPUs, and adds those that can be
 * opened to the slot. Returns whether it added any. A GPU's `shares` becomes its place among the
 * rank's own, from 1, or else 0.
 */
bool sg_ranks_meet(struct sg_slot *slot, const struct sg_gpus *node, const struct sg_ledger *ledger,
                   int expected);

/*
 * Narrows `variables` to the rank's own GPUs. They point into the result, which the caller frees.
 */
char *sg_ranks_choose(const struct sg_gpus *slot, const struct sg_variables *exported,
                      struct sg_variables *variables);
