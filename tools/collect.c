/* slotgpu collect: moves ended jobs into the history. */
#include "records/collection.h"
#include "records/history.h"
#include "records/period.h"
#include "util/cli.h"

static int collect(int argc, char **argv)
{
	static const struct sg_option options[] = {
		{"pause", .key = 'p', .has_arg = required_argument}, {0}};
	double pause_seconds = SG_DEFAULT_PAUSE_SECONDS;
	struct sg_error error;

	while (sg_next_option(argc, argv, options))
		if (!sg_duration_parse(optarg, &pause_seconds))
			sg_usage_error("--pause %s: write 0, 90s, 30m, 12h or 7d", optarg);
	if (optind < argc)
		sg_usage_error("collect takes no argument; SLOTGPU_HISTORY names its file");
	return sg_collect(pause_seconds, false, &error)
	               ? SG_EXIT_OK
	               : SG_EXIT(SG_EXIT_FAILURE, "%s", error.text);
}

SG_COMMAND(collect_command) = {
	.name = "collect",
	.group = SG_FOR_ADMINS,
	.summary = "move ended jobs into the history",
	.help = "usage: slotgpu collect [--pause DURATION]\n"
		"Moves ended jobs into the history, clears their state, and saves the totals of running\n"
		"jobs. The history is " SG_NODE_HISTORY " for root, else under\n"
		"$XDG_STATE_HOME; SLOTGPU_HISTORY names another. Run it every few minutes.\n"
		"\n"
		"  --pause DURATION  how long to wait for a Slurm job's next step where Slurm cannot be\n"
		"                    asked; 1h by default\n"
		"\n"
		"Example: sudo slotgpu collect && slotgpu usage --since today\n",
	.run = collect,
};
