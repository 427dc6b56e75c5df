/* The commands under `slotgpu slurm`. */
#pragma once

#include "util/cli.h"

extern const struct sg_command sg_slurm_config_command, sg_slurm_prolog_command;
