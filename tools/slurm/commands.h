/* The commands under `slotgpu slurm`. */
#ifndef SG_TOOLS_SLURM_COMMANDS_H
#define SG_TOOLS_SLURM_COMMANDS_H

#include "util/cli.h"

extern const struct sg_command sg_slurm_config_command, sg_slurm_prolog_command;

#endif
