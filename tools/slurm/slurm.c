/* slotgpu slurm: picks the command. */
#include "slurm/commands.h"

static const struct sg_command *const members[] = {&sg_slurm_config_command,
                                                   &sg_slurm_prolog_command, NULL};

SG_COMMAND(slurm_command) = {
	.name = "slurm",
	.group = SG_FOR_ADMINS,
	.summary = "set up Slurm, and serve as its prologs and epilogs",
	.help = "usage: slotgpu slurm COMMAND [OPTION]...\n"
		"\n"
		"  config  print the lines for slurm.conf or gres.conf that fit this node\n"
		"  prolog  serve as a prolog or an epilog of Slurm's\n"
		"\n"
		"Example: slotgpu slurm config --shards 8\n",
	.members = members,
};
