/* slotgpu slurm prolog: prints what Slurm's TaskProlog has to, to put a task under the preload. */
#include <stdio.h>
#include <unistd.h>

#include "core/base/system.h"
#include "core/base/text.h"
#include "core/gpu/discover.h"
#include "core/scheduler/slurm.h"
#include "slurm/commands.h"
#include "slurm/gres_conf.h"
#include "util/preload.h"

static void export_gres(void)
{
	struct sg_gres_conf conf = {0};
	struct sg_buffer list = {0};
	SG_AUTO_GPUS struct sg_gpus node = {0};

	sg_discover("", &node);
	sg_gres_conf_load_own(&conf, &node);
	for (int i = 0; i < conf.count; i++) {
		sg_buffer_add(&list, "%s%s", list.length ? "," : "", conf.gpus[i].file);
		if (conf.gpus[i].shards)
			sg_buffer_add(&list, "*%d", conf.gpus[i].shards);
	}

	SG_AUTO_FREE char *text = sg_or_die(sg_buffer_take(&list));

	printf("export " SG_GRES_VARIABLE "=%s\n", text);
}

static int prolog(int argc, char **argv)
{
	bool has_gpus = sg_env_setting(environ, "SLURM_GPUS_ON_NODE") ||
	                sg_env_setting(environ, "SLURM_JOB_GPUS") ||
	                sg_env_setting(environ, "SLURM_STEP_GPUS");
	char library[PATH_MAX];
	struct sg_error error;

	sg_next_option(argc, argv, SG_NO_OPTIONS);
	sg_expect_no_argument(argc, argv);

	/* A prolog that fails ends the task, and Slurm's own variables still name its GPUs. */
	if (!sg_preload_find(library, &error)) {
		if (has_gpus)
			printf("print slotgpu: this job runs without its limits: %s\n", error.text);
		return SG_EXIT_OK;
	}

	SG_AUTO_FREE char *preloads = sg_preload_list(library);

	printf("export LD_PRELOAD=%s\n", preloads);
	if (has_gpus)
		export_gres();
	return SG_EXIT_OK;
}

const struct sg_command sg_slurm_prolog_command = {
	.name = "slurm prolog",
	.help = "usage: slotgpu slurm prolog\n"
		"Prints the lines by which a TaskProlog adds the preload to a task. It also passes on the order\n"
		"of this node's GPUs and their shards, from the gres.conf and slurm.conf at $SLURM_CONF.\n"
		"\n"
		"Example: SLURM_JOB_GPUS=0 slotgpu slurm prolog\n",
	.run = prolog,
};
