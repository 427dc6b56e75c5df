/* Sets of runs of jobs, at about 90 bytes a member. */
#ifndef SG_TOOLS_RECORDS_RUNS_H
#define SG_TOOLS_RECORDS_RUNS_H

#include <stdbool.h>
#include <stdint.h>

/* Starts as zeros. */
struct sg_runs {
	struct sg_runs_member *members;
};

/* Never 0, and valid in this process only, so that no user can make a run pass for another's. */
uint64_t sg_run_key(uint64_t uid, uint64_t run);

/* Returns whether it was new. */
bool sg_runs_add(struct sg_runs *runs, uint64_t key);
bool sg_runs_have(const struct sg_runs *runs, uint64_t key);
void sg_runs_free(struct sg_runs *runs);

#endif
