/*
 * What a task learns of its job, where jobs have steps. The scheduler's prolog has opened the job's
 * ledger with all that the job holds on this node, and the task may come from a job inside the job.
 */
#pragma once

#include "core/setup/marker.h"
#include "core/state/ledger_enter.h"

/* Starts as zeros. */
struct sg_allocation {
	struct sg_ledger *ledger; /* NULL if no prolog has opened it */
	char path[PATH_MAX];
	char *ids; /* of its GPUs */

	/* The marker of the same job's process that started this step, if it has inner jobs. */
	struct sg_marker inherited;
	bool is_inherited_here; /* so their ledgers are on this node */
};

/* Looks in each state directory that `env` gives. NULL if there is none. */
struct sg_ledger *sg_allocation_map(char *const *env, const char *job, char path[PATH_MAX]);

/* Completes the assignment with the job's holding, which points into `allocation`. */
void sg_allocation_find(struct sg_allocation *allocation, struct sg_assignment *assignment);

/* Takes the inner jobs of `marker`, which may be NULL, and drops the settings that made them. */
void sg_allocation_inherit(struct sg_allocation *allocation, const struct sg_assignment *assignment,
                           const char *marker, struct sg_settings *settings);

/* Keeps a task's slot within the job's share of each card. */
void sg_allocation_narrow(const struct sg_allocation *allocation, struct sg_slot *slot);

void sg_allocation_free(struct sg_allocation *allocation);
