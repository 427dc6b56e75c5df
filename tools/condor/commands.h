/* The commands under `slotgpu condor`. */
#pragma once

#include "util/cli.h"

extern const struct sg_command sg_condor_config_command, sg_condor_inventory_command,
	sg_condor_cron_command, sg_condor_prepare_command, sg_condor_lost_command,
	sg_condor_evictions_command;
