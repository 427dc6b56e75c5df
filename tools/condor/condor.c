/* slotgpu condor: picks the command. */
#include "condor/commands.h"

static const struct sg_command *const members[] = {&sg_condor_config_command,
                                                   &sg_condor_inventory_command,
                                                   &sg_condor_cron_command,
                                                   &sg_condor_prepare_command,
                                                   &sg_condor_lost_command,
                                                   &sg_condor_evictions_command,
                                                   NULL};

SG_COMMAND(condor_command) = {
	.name = "condor",
	.group = SG_FOR_ADMINS,
	.summary = "set up HTCondor, and serve its startd",
	.help = "usage: slotgpu condor COMMAND [OPTION]...\n"
		"\n"
		"  config     print a configuration that fits this node. HTCondor then runs the others.\n"
		"  inventory  list the GPUs, in place of condor_gpu_discovery\n"
		"  cron       publish the node's health and its lost cards\n"
		"  lost       take those cards offline\n"
		"  evictions  name the backfill jobs whose memory an owner is waiting for\n"
		"  prepare    send a job back to the queue if its slot cannot be given\n"
		"\n"
		"Example: slotgpu condor config -o /etc/condor/config.d/90-slotgpu\n",
	.members = members,
};
