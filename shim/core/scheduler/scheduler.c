#include "core/scheduler/scheduler.h"

#include <stdlib.h>

#include "core/base/text.h"

const char *sg_job_variable_part(const struct sg_job_variable *variable, const char *value)
{
	if (!value || !variable->counts_from[0])
		return value;
	for (; *value; value++)
		if (*value == variable->counts_from[0] &&
		    sg_skip_prefix(value, variable->counts_from))
			return value;
	return NULL;
}

void sg_assignment_read(struct sg_assignment *assignment, char *const *env,
                        const struct sg_scheduler *preferred)
{
	*assignment = (struct sg_assignment){.env = env, .attempt = 1};
	if (preferred && preferred->read(assignment))
		assignment->scheduler = preferred;
	for (size_t i = 0; i < SG_SCHEDULER_COUNT && !assignment->scheduler; i++)
		if (sg_schedulers[i]->read(assignment))
			assignment->scheduler = sg_schedulers[i];
}
