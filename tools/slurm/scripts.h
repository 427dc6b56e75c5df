/*
 * The scripts that Slurm runs around a job. None may fail: that would end the task or drain the
 * node.
 */
#pragma once

#include <stdio.h>

#include "slurm/gres_conf.h"

/* As root, on each of the job's nodes. These open and end its record. */
void sg_slurm_job_prolog(void);
void sg_slurm_job_epilog(void);

/* As the job's user. The first prints what puts the task under the preload. */
void sg_slurm_task_prolog(void);
void sg_slurm_task_epilog(void);

/* The part of a task prolog that does not concern LD_PRELOAD. It writes its lines to `out`. */
void sg_slurm_prepare_step(FILE *out);

/* As a hook of enroot's, makes the container fit to hold a task. */
void sg_slurm_enroot_hook(void);

/*
 * Finds the node's GPUs and Slurm's order of them, and puts that into this process's environment.
 */
void sg_slurm_read_node(struct sg_gpus *node, struct sg_gres_conf *conf);

/* Sets or removes SG_COMPONENT_VARIABLE in this process, which has a task's environment. */
void sg_slurm_find_component(void);

/*
 * In this process. With NULL, a variable that the job has set becomes empty, which counts as unset.
 */
void sg_slurm_set_variable(const char *name, const char *value);
