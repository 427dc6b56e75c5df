/*
 * slotgpu-prolog: `slotgpu slurm prolog` as one word, which Slurm's prologs and epilogs have to be.
 */
#include "slurm/commands.h"
#include "util/cli.h"

int main(int argc, char **argv)
{
	return sg_command_run(&sg_slurm_prolog_command, argc, argv);
}
