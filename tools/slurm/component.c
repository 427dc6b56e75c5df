/*
 * Each component of a heterogeneous job has an id and an allocation of its own. But Slurm gives all
 * of its tasks the first one's id.
 */
#include <unistd.h>

#include "core/scheduler/slurm.h"
#include "slurm/scripts.h"
#include "util/cli.h"
#include "util/hostlist.h"

/* Where srun makes the allocation, it sets only the older spelling. */
static const char *of_component(const char *name, int component)
{
	SG_AUTO_FREE char *newer = sg_text("%s_HET_GROUP_%d", name, component);
	SG_AUTO_FREE char *older = sg_text("%s_PACK_GROUP_%d", name, component);

	return sg_env_setting(environ, newer) ?: sg_env_setting(environ, older);
}

/* Slurm never puts two components on one node. */
static const char *component_on(const char *node)
{
	const char *id;

	for (int i = 0; (id = of_component("SLURM_JOB_ID", i)); i++)
		if (sg_hostlist_has(of_component("SLURM_JOB_NODELIST", i) ?: "", node))
			break;
	return id;
}

void sg_slurm_find_component(void)
{
	const char *first = of_component("SLURM_JOB_ID", 0);

	/* A job inherits these variables from the job that submitted it. */
	bool is_heterogeneous =
		first && strcmp(first, sg_env_get(environ, "SLURM_JOB_ID") ?: "") == 0;
	const char *node = sg_env_get(environ, "SLURMD_NODENAME") ?: "";

	sg_slurm_set_variable(SG_COMPONENT_VARIABLE, is_heterogeneous ? component_on(node) : NULL);
}
