/*
 * Each component of a heterogeneous job has an id and an allocation of its own. But Slurm gives all
 * of its tasks the first one's id.
 */
#pragma once

#include "slurm/gres_conf.h"

/* Sets or removes SG_COMPONENT_VARIABLE in this process, which has a task's environment. */
void sg_slurm_find_component(const struct sg_gres_conf *conf);
