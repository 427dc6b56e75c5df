/*
 * Entering a job: what its first process does once, be that `slotgpu run` or the first program
 * to load the shim. Plan, then commit.
 */
#pragma once

#include "core/setup/allocation.h"
#include "core/setup/marker.h"

enum sg_job_setup_outcome {
	SG_NO_JOB,  /* nothing gives a slot */
	SG_READY,   /* also under `mode = observe` after a failure, which is then only noted */
	SG_REFUSED, /* the marker's note says why; committing gives a job with no GPU */
};

struct sg_job_setup {
	/* Set by the caller; the rest starts as zeros. */
	char *const *env;
	struct sg_settings options; /* these override their variables */
	bool wants_record;          /* of its own, even inside another job */
	bool prints_warning;        /* otherwise the job does, when it first asks for a GPU */
	sg_complete_node_fn *complete_node;

	char **site_env; /* what `env` becomes where the scheduler names the site's files */
	struct sg_marker marker;
	struct sg_site site;
	struct sg_assignment assignment;
	struct sg_settings settings;
	struct sg_gpus outer_gpus; /* the outer job's */
	char assigned_by[256];

	/* The scheduler's job is billed for what it was given. Settings make a job inside it. */
	bool starts_schedulers_job, starts_own_job;
	struct sg_slot given;
	char given_by[256];
	struct sg_allocation allocation;
	struct sg_limits asked; /* by the settings */

	/* The ledgers that commit has entered are the marker's from `first_depth` on. */
	int first_depth;

	char warning[SG_MESSAGE_SIZE]; /* the job runs, but probably not as it was meant to */
	bool is_inside;                /* an outer job */
	bool keeps_gpus;               /* the outer job's, unchanged */
	bool has_policy_file, has_other_ranks;
	bool has_wrong_setting; /* the job was refused for its own mistake, not the node's */
	bool has_wrong_option;  /* and that was in an option, not in a variable */
};

/* Decides the policy and the slot. Changes nothing outside `setup`. */
enum sg_job_setup_outcome sg_job_setup_plan(struct sg_job_setup *setup);

/* Makes the ledgers and applies `local_cpus`. Returns the job's environment, or NULL. */
char **sg_job_setup_commit(struct sg_job_setup *setup);

/* The part of that which enters the ledgers. */
void sg_job_setup_records(struct sg_job_setup *setup);

/* Describes a job with that name and slot, inside the one that the marker names, if any. */
void sg_job_setup_identity(const struct sg_job_setup *setup, const char *job,
                           const struct sg_slot *slot, struct sg_ledger_identity *identity);

/* Enters that job's ledger in the first state directory that will do. NULL on failure. */
struct sg_ledger *sg_job_setup_enter(struct sg_job_setup *setup,
                                     const struct sg_ledger_identity *identity, bool may_retry,
                                     char path[PATH_MAX]);

/*
 * Holds a scheduler's job to the policy's limits as `set` would, so that it is still billed for
 * what the scheduler gave it.
 */
void sg_job_setup_control(const struct sg_job_setup *setup, struct sg_ledger *ledger);

/* The part which chooses the job's visibility variables. False if memory ran out. */
bool sg_job_setup_variables(struct sg_job_setup *setup, struct sg_variables *variables);

/* Adds a sentence to the setup's warning. */
void sg_job_setup_warn(struct sg_job_setup *setup, const char *subject, const char *predicate);

/* The environment that sg_job_setup_commit returned stays valid. */
void sg_job_setup_free(struct sg_job_setup *setup);
