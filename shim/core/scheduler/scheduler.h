/*
 * The table of batch schedulers, and what a scheduler tells a job about itself. Each scheduler's
 * file defines its row. docs/architecture.md has the steps for adding one.
 */
#pragma once

#include "core/config/map.h"
#include "core/gpu/names.h"
#include "core/gpu/visibility.h"
#include "core/scheduler/ad.h"

#define SG_JOB_ID_SIZE 256
#define SG_USER_SIZE 64
#define SG_MOST_JOB_VARIABLES 8

/* What a scheduler gave a job. Text that it does not give is empty or NULL, and a number is 0. */
struct sg_assignment {
	const struct sg_scheduler *scheduler; /* NULL if none started this process */
	char *const *env;
	char job[SG_JOB_ID_SIZE], slot[SG_SLOT_NAME_SIZE];
	char user[SG_USER_SIZE], group[SG_USER_SIZE];
	const char *partition, *qos;
	int attempt; /* from 1 */
	int ram_mib, node_count;
	bool is_backfill; /* by the scheduler's own account */

	const char *gpus;     /* a list or "none"; NULL if the map's section for `slot` decides */
	const char *variable; /* where `gpus` came from, or else `slot` */
	const char *job_gpus; /* the whole job's list, where a step has its own */

	/* Where jobs have steps. */
	char step[16];      /* empty in the job's own script or shell */
	int step_gpu_count; /* on this node, over all of the step's ranks */
	bool is_only_rank;  /* on this node */
	bool is_visitor;    /* the scheduler did not start this process, as with a login by ssh */

	/* All that the job holds on this node, if that is known. `read` does not fill it in. */
	struct sg_holding {
		const char *ids;     /* a list of GPUs, or NULL */
		const char *numbers; /* the scheduler's for those, or NULL if it has none */
		struct sg_limits limits;
	} holding;

	bool is_schedulers_script; /* it runs with the job's variables, but is no part of the job */
	bool is_set_up_by_site;    /* the scheduler has slotgpu's configuration */

	/* Where cards are divided: into how many shares, and what one of them gives. */
	int shares_per_card;
	int shards_per_card; /* the same number, where the scheduler tells each job its own part */
	bool has_slivers;    /* a job can ask for an amount of a card's memory instead */
	struct sg_limits share;
	const char *uncapped_note; /* for the user, should the job get no fraction of a card */

	char *pilot; /* the marker of the job that the scheduler itself runs in; to be freed */

	/*
	 * The site's values for sg_site_files, to be freed: "" for none, NULL to keep the
	 * process's.
	 */
	char *site_files[SG_SITE_FILE_COUNT];
};

/* An assignment's GPUs, as found on the node. */
struct sg_grant {
	struct sg_gpus gpus;
	struct sg_limits share; /* what one mention of a GPU gives */
	int shares;             /* the most mentions that one GPU has */
};

/* A variable that the marker records. A process that finds another value in it is a new job. */
struct sg_job_variable {
	char name[24];
	char counts_from[8]; /* if set, only the value's part from this text on is compared */
	bool is_optional;    /* an earlier release did not record it, so a marker may lack it */
};

struct sg_scheduler {
	char name[16];
	struct sg_job_variable job_variables[SG_MOST_JOB_VARIABLES];

	/* The visibility variables that it sets. Their values are not the job's own choice. */
	bool sets[SG_VARIABLE_COUNT];

	/*
	 * A job may start more steps after all of its processes have ended. The first job variable
	 * is then the job's id, and one of the others names the node.
	 */
	bool has_steps;
	char node_variable[24];

	/* Its lists number the node's GPUs, also inside a job. Otherwise they number that job's. */
	bool numbers_node;

	/* Fills in the assignment from its `env`. False, with no change, if it finds no job. */
	bool (*read)(struct sg_assignment *assignment);

	/* Finds the GPUs that `assignment->gpus` lists. The grant starts as one share of no GPU. */
	bool (*resolve)(const struct sg_assignment *assignment, const struct sg_scope *scope,
	                struct sg_grant *grant, struct sg_error *error);
};

/* The table. Where one scheduler runs inside another's job, the earlier one has the new job. */
extern const struct sg_scheduler sg_htcondor, sg_slurm;
static const struct sg_scheduler *const sg_schedulers[] = {&sg_htcondor, &sg_slurm};

#define SG_SCHEDULER_COUNT (sizeof sg_schedulers / sizeof sg_schedulers[0])

/* Loops over the positions of the job variables in a row of the table. */
#define SG_EACH_JOB_VARIABLE(i, row) \
	for (size_t i = 0;           \
	     (i) < SG_MOST_JOB_VARIABLES && sg_schedulers[row]->job_variables[i].name[0]; (i)++)

/* The part of a value that tells jobs apart; NULL if it has none, or is NULL. */
const char *sg_job_variable_part(const struct sg_job_variable *variable, const char *value);

/* Asks `preferred`, which may be NULL, and then each scheduler, until one knows the job. */
void sg_assignment_read(struct sg_assignment *assignment, char *const *env,
                        const struct sg_scheduler *preferred);
