#include "slurm/component.h"

#include <stdlib.h>
#include <unistd.h>

#include "core/scheduler/slurm.h"
#include "slurm/allocation.h"
#include "util/cli.h"
#include "util/hostlist.h"

#define MOST_COMPONENTS 128 /* as in Slurm */

/* Where srun makes the allocation, it sets only the older spelling. */
static const char *of_component(const char *name, int component)
{
	SG_AUTO_FREE char *newer = sg_text("%s_HET_GROUP_%d", name, component);
	SG_AUTO_FREE char *older = sg_text("%s_PACK_GROUP_%d", name, component);

	return sg_env_setting(environ, newer) ?: sg_env_setting(environ, older);
}

static bool holds_gpus(const char *id, const struct sg_gres_conf *conf, const char *numbers)
{
	struct sg_slurm_allocation allocation = {.job = id};

	sg_slurm_job_ask(&allocation.told, id, conf->node_name);
	if (!sg_slurm_allocation_parse(&allocation, conf, allocation.told.gres))
		return false;
	SG_EACH_PART(number, numbers, ",")
		if (!sg_hostlist_has(allocation.numbers, number))
			return false;
	return true;
}

/* Of several components on this node, the task's is the one that has its GPUs. */
static const char *choose(const struct sg_gres_conf *conf)
{
	const char *numbers = sg_env_setting(environ, "SLURM_STEP_GPUS");
	const char *here[MOST_COMPONENTS], *id;
	int count = 0;

	for (int i = 0; i < MOST_COMPONENTS && (id = of_component("SLURM_JOB_ID", i)); i++)
		if (sg_hostlist_has(of_component("SLURM_JOB_NODELIST", i) ?: "", conf->node_name))
			here[count++] = id;
	for (int i = 0; count > 1 && numbers && i < count; i++)
		if (holds_gpus(here[i], conf, numbers))
			return here[i];
	return count ? here[0] : NULL;
}

void sg_slurm_find_component(const struct sg_gres_conf *conf)
{
	const char *first = of_component("SLURM_JOB_ID", 0);

	/* A job inherits these variables from the job that submitted it. */
	bool is_heterogeneous =
		first && strcmp(first, sg_env_get(environ, "SLURM_JOB_ID") ?: "") == 0;
	const char *id = is_heterogeneous ? choose(conf) : NULL;

	if ((id ? setenv(SG_COMPONENT_VARIABLE, id, 1) : unsetenv(SG_COMPONENT_VARIABLE)) != 0)
		sg_or_die(NULL);
}
