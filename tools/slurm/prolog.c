/* slotgpu slurm prolog: serves as each of the scripts that Slurm runs around a job. */
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#include "core/scheduler/ad.h"
#include "core/scheduler/slurm.h"
#include "slurm/commands.h"
#include "slurm/scripts.h"
#include "util/cli.h"

#define CONTEXT_VARIABLE "SLURM_SCRIPT_CONTEXT"
#define TIMEOUT_S 30

void sg_slurm_set_variable(const char *name, const char *value)
{
	if ((value || sg_env_get(environ, name)) && setenv(name, value ?: "", 1) != 0)
		sg_or_die(NULL);
}

void sg_slurm_read_node(struct sg_gpus *node, struct sg_gres_conf *conf)
{
	struct sg_buffer list = {0};

	sg_gpus_discover(node);
	if (node->count)
		sg_gres_conf_load_own(conf, node);
	else
		sg_slurm_node_name(conf->node_name);
	for (int i = 0; i < conf->count; i++) {
		sg_buffer_add(&list, "%s%s", list.length ? "," : "", conf->gpus[i].file);
		if (conf->gpus[i].shards)
			sg_buffer_add(&list, "*%d", conf->gpus[i].shards);
	}

	SG_AUTO_FREE char *text = sg_or_die(sg_buffer_take(&list));

	sg_slurm_set_variable(SG_GRES_VARIABLE, text);
}

typedef void script_fn(void);

static script_fn *choose_script(void)
{
	static const struct {
		const char *context;
		script_fn *run;
	} scripts[] = {{"prolog_slurmd", sg_slurm_job_prolog},
	               {"epilog_slurmd", sg_slurm_job_epilog},
	               {"epilog_task", sg_slurm_task_epilog}};

	for (size_t i = 0; i < SG_COUNT(scripts); i++)
		if (strcmp(sg_env_get(environ, CONTEXT_VARIABLE) ?: "", scripts[i].context) == 0)
			return scripts[i].run;
	return sg_slurm_task_prolog;
}

/* In a child, so that not even a crash or a stuck driver fails the job. */
static void run_safely(script_fn *script)
{
	pid_t child = fork();

	if (child == 0) {
		alarm(TIMEOUT_S);
		script();
		exit(SG_EXIT_OK);
	}
	if (child > 0)
		waitpid(child, NULL, 0);
}

static int prolog(int argc, char **argv)
{
	const char *places[SG_SITE_FILE_COUNT] = {0};
	bool is_hook = false;
	const struct sg_option options[] = {{"config", .text = &places[SG_SITE_POLICY]},
	                                    {"map", .text = &places[SG_SITE_MAP]},
	                                    {"state-dir", .text = &places[SG_SITE_STATE]},
	                                    {"enroot", .flag = &is_hook},
	                                    {0}};

	sg_next_option(argc, argv, options);
	sg_expect_no_argument(argc, argv);

	script_fn *script = is_hook ? sg_slurm_enroot_hook : choose_script();

	/* The job's own values of these do not count. */
	for (int i = 0; i < SG_SITE_FILE_COUNT; i++) {
		if (places[i] && *places[i] != '/')
			sg_usage_error("--%s needs an absolute path, not '%s'", options[i].name,
			               places[i]);
		sg_slurm_set_variable(sg_site_files[i].variable, places[i]);
	}
	sg_slurm_set_variable(CONTEXT_VARIABLE, NULL);
	run_safely(script);
	return SG_EXIT_OK;
}

const struct sg_command sg_slurm_prolog_command = {
	.name = "slurm prolog",
	.help = "usage: slotgpu slurm prolog [OPTION]...\n"
		"Serves as Slurm's Prolog, Epilog, TaskProlog or TaskEpilog, as $SLURM_SCRIPT_CONTEXT says.\n"
		"As the TaskProlog, it prints the lines that put a task under the preload, with the order of\n"
		"this node's GPUs and their shards from the gres.conf and slurm.conf at $SLURM_CONF.\n"
		"\n"
		"  --config FILE    the site's policy, if it is not in the usual place\n"
		"  --map FILE       the same for its map\n"
		"  --state-dir DIR  the same for its state directory\n"
		"  --enroot         serve as a hook of enroot's instead\n"
		"\n"
		"Example: SLURM_JOB_GPUS=0 slotgpu slurm prolog\n",
	.run = prolog,
};
