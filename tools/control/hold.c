/* slotgpu pause, park and resume. */
#include <stdlib.h>
#include <unistd.h>

#include "control/target.h"
#include "records/obstacles.h"
#include "util/cli.h"

#define POLL_US 10000

/* In this time every process of the job has seen a change, and has noted any work that it has. */
#define NOTICED_NS (100 * SG_MS)

/* For an obstacle that may pass, or a process that does not answer. */
#define PARKING_PATIENCE_NS (20 * SG_SECOND)

static uint64_t now_ns(const struct sg_controlled_job *target)
{
	return sg_ledger_now_ns(&target->ledger->identity);
}

static void hold(const struct sg_controlled_job *target, enum sg_hold how)
{
	struct sg_control *control = target->control;
	uint64_t not_paused = 0;

	atomic_compare_exchange_strong(&control->paused_since_ns, &not_paused, now_ns(target));
	control->is_held_by_root |= target->is_by_root;
	SG_RAISE(&control->hold, how);
	sg_target_publish(target);
}

/* ---- pause ---- */

static uint64_t last_work_ns(const struct sg_controlled_job *target)
{
	uint64_t latest_ns = 0;

	for (uint32_t i = 0; i < target->ledger->identity.gpu_capacity; i++)
		latest_ns = sg_max(latest_ns, target->control->gpus[i].last_work_ns);
	return latest_ns;
}

/* The ledger's times are only compared with each other, as its owner may have written any. */
static void wait_for_quiet(const struct sg_controlled_job *target)
{
	uint64_t seen_ns = last_work_ns(target), quiet_since_ns = sg_monotonic_ns();

	while (sg_monotonic_ns() < quiet_since_ns + NOTICED_NS && target->control->hold) {
		usleep(POLL_US);
		if (last_work_ns(target) != seen_ns) {
			seen_ns = last_work_ns(target);
			quiet_since_ns = sg_monotonic_ns();
		}
	}
}

static int pause_job(int argc, char **argv)
{
	struct sg_controlled_job target;
	bool waits = false;

	sg_next_option(argc, argv, (const struct sg_option[]){{"wait", .flag = &waits}, {0}});
	sg_target_open(&target, argc, argv);
	hold(&target, SG_HOLD_PAUSED);
	if (waits)
		wait_for_quiet(&target);
	return target.control->hold
	               ? SG_EXIT_OK
	               : SG_EXIT(SG_EXIT_FAILURE, "job %s was resumed meanwhile", target.id);
}

SG_COMMAND(pause_command) = {
	.name = "pause",
	.summary = "stop a running job from giving its GPUs work",
	.help = "usage: slotgpu pause ID [--wait]\n"
		"The job's launches wait until `slotgpu resume`. Work that is queued goes on, and the job\n"
		"keeps its memory.\n"
		"\n"
		"  --wait  return only once that work has ended\n"
		"\n"
		"Example: slotgpu pause 812.0 --wait\n",
	.run = pause_job,
};

/* ---- park ---- */

/* A bit for each enum sg_parking that a process with GPU memory is in. */
static unsigned parking_states(const struct sg_controlled_job *target)
{
	unsigned states = 0;

	sg_ledger_reap(target->job.path, target->ledger, SG_UNKNOWN);
	for (int record = 0; record < (int)sg_min(target->ledger->record_count, SG_MAX_RECORDS);
	     record++)
		if (sg_ledger_holds_memory(target->ledger, record))
			states |= 1u << sg_min(target->control->parking[record], SG_PARK_REFUSED);
	return states;
}

/* Returns the states of those that are not parked, once no more will be. */
static unsigned wait_for_parking(const struct sg_controlled_job *target)
{
	const unsigned may_yet = (1u << SG_FIRST_LASTING_OBSTACLE) - 1;
	unsigned states;

	for (uint64_t moved_ns = sg_monotonic_ns();; usleep(POLL_US)) {
		states = parking_states(target) & ~(1u << SG_PARKED);
		if (states & 1u << SG_MOVING)
			moved_ns = sg_monotonic_ns();
		if (!(states & may_yet) || target->control->hold != SG_HOLD_PARKED ||
		    sg_monotonic_ns() > moved_ns + PARKING_PATIENCE_NS)
			return states;
	}
}

static int park_job(int argc, char **argv)
{
	struct sg_controlled_job target;

	sg_next_option(argc, argv, SG_NO_OPTIONS);
	sg_target_open(&target, argc, argv);
	if (!target.control->may_park)
		return SG_EXIT(
			SG_EXIT_FAILURE,
			"job %s began with parking off; set park_after in the policy for later jobs",
			target.id);
	hold(&target, SG_HOLD_PARKED);

	unsigned states = wait_for_parking(&target);

	if (!states)
		return SG_EXIT_OK;
	if (target.control->hold != SG_HOLD_PARKED)
		return SG_EXIT(SG_EXIT_FAILURE, "job %s was resumed meanwhile", target.id);
	return SG_EXIT(SG_EXIT_FAILURE,
	               "job %s is paused, but a process keeps its GPU memory: it %s", target.id,
	               sg_obstacle_text((uint64_t)(31 - __builtin_clz(states)))
	                       ?: "does not answer; park a job before suspending it");
}

SG_COMMAND(park_command) = {
	.name = "park",
	.summary = "pause a running job, and move its GPU memory to the host",
	.help = "usage: slotgpu park ID\n"
		"Pauses the job, and returns once its GPU memory is in the host's RAM. The memory comes back\n"
		"at the job's first call after `slotgpu resume`. It needs CUDA, and park_after in the policy.\n"
		"Exits with 1 and the reason if a process cannot be parked; the job then stays paused.\n"
		"\n"
		"Example: slotgpu park 4711 && scontrol suspend 4711\n",
	.run = park_job,
};

/* ---- resume ---- */

static int resume_job(int argc, char **argv)
{
	struct sg_controlled_job target;

	sg_next_option(argc, argv, SG_NO_OPTIONS);
	sg_target_open(&target, argc, argv);

	struct sg_control *control = target.control;

	if (control->is_held_by_root && !target.is_by_root)
		return SG_EXIT(SG_EXIT_FAILURE,
		               "root has paused job %s, and only root can resume it", target.id);

	uint64_t since_ns = atomic_exchange(&control->paused_since_ns, 0);

	if (since_ns)
		control->paused_ns += sg_max(now_ns(&target), since_ns) - since_ns;
	control->is_held_by_root = false;
	if (atomic_exchange(&control->hold, SG_NOT_HELD))
		sg_target_publish(&target);
	return SG_EXIT_OK;
}

SG_COMMAND(resume_command) = {
	.name = "resume",
	.summary = "let a paused or parked job go on",
	.help = "usage: slotgpu resume ID\n"
		"Ends a pause. A parked job gets its GPU memory back at its next call, once there is room.\n"
		"Only root can end a pause that root began.\n"
		"\n"
		"Example: scontrol resume 4711 && slotgpu resume 4711\n",
	.run = resume_job,
};
