#include "job/limits.h"

#include "job/job.h"

struct sg_limits sg_job_limits(int depth)
{
	struct sg_limits limits = {0}, outer = {0};

	SG_EACH_LEDGER(i) {
		const struct sg_membership *member = sg_recorder_membership(i);

		if (i > depth)
			break;

		struct sg_limits own = sg_limits_difference(&member->identity.limits, &outer);

		sg_limits_replace(&limits, &own);
		sg_limits_replace(&limits, &member->control->set);
		outer = member->identity.limits;
	}
	return limits;
}

uint32_t sg_job_limits_changes(void)
{
	uint32_t changes = 0;

	SG_EACH_LEDGER(i)
		changes += sg_recorder_membership(i)->control->changes;
	return changes;
}

bool sg_job_is_backfill(void)
{
	SG_EACH_LEDGER(i)
		if (sg_job_limits(i).class == SG_BACKFILL)
			return sg_job_enforces();
	return false;
}

enum sg_hold sg_job_hold(void)
{
	uint64_t hold = SG_NOT_HELD;

	SG_EACH_LEDGER(i)
		hold = sg_max(hold, sg_recorder_membership(i)->control->hold);
	return hold && sg_job_enforces() ? (enum sg_hold)sg_min(hold, SG_HOLD_PARKED) : SG_NOT_HELD;
}
