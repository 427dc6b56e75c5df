/*
 * The last part of a ledger: what `set`, `pause` and `park` ask of a running job, and how long it
 * has been idle, paused and parked. Times are those of sg_ledger_now_ns, except where noted.
 */
#pragma once

#include "core/base/system.h"
#include "core/gpu/limits.h"
#include "core/state/memory_counters.h"
#include "core/state/profile.h"

/* Each includes the one before. */
enum sg_hold { SG_NOT_HELD, SG_HOLD_PAUSED, SG_HOLD_PARKED };

/* Where a process's GPU memory is, or why it cannot leave the card. */
enum sg_parking {
	SG_PARKING_OFF,
	SG_PARKABLE,
	SG_MOVING,
	SG_PARKED,

	/* These obstacles pass. */
	SG_PARK_CAPTURING,
	SG_PARK_BUSY,
	SG_PARK_CARD_FULL,

	/* These last, the first until RAM is freed. */
	SG_PARK_NO_RAM,
	SG_PARK_NOT_CUDA,
	SG_PARK_OLD_DRIVER,
	SG_PARK_NO_NVML,
	SG_PARK_SHARES_MEMORY,
	SG_PARK_MULTICAST,
	SG_PARK_MANAGED,
	SG_PARK_GRAPHICS,
	SG_PARK_REFUSED,
	SG_PARKING_COUNT,

	SG_FIRST_OBSTACLE = SG_PARK_CAPTURING,
	SG_FIRST_LASTING_OBSTACLE = SG_PARK_NO_RAM,
};

/* One for each of the ledger's GPUs. */
struct sg_activity {
	_Atomic uint64_t last_work_ns;     /* 0 before the first */
	_Atomic uint64_t working_until_ns; /* of the monotonic clock; what backfill is told */
	_Atomic uint64_t limit_ppm; /* the limit that the GPU's `limit_origin_ns` belongs to */

	/* The job's processes together, as of the last sg_ledger_sum_up_parking. */
	_Atomic uint64_t summed_ns, parked_ns, parked_pages, obstacle;

	struct sg_profile profile;
};

struct sg_control {
	/* Takes the place of the job's limits where it is not 0. `changes` is raised afterwards. */
	struct sg_limits set;
	_Atomic uint32_t changes;

	_Atomic uint32_t hold, is_held_by_root;
	_Atomic uint32_t may_park;                   /* by the job's policy */
	_Atomic uint64_t paused_ns, paused_since_ns; /* earlier pauses, and the start of this one */

	_Atomic uint64_t eviction_ns; /* when an owner last waited for the job's memory, or 0 */
	_Atomic uint64_t ram_bytes;   /* that its scheduler gave it, or 0 */
	struct sg_origin origin;

	_Atomic uint8_t parking[SG_MAX_RECORDS]; /* an enum sg_parking for each process */
	struct sg_activity gpus[];
};

static inline size_t sg_control_size(size_t gpu_count)
{
	return sizeof(struct sg_control) + gpu_count * sizeof(struct sg_activity);
}

/* A request is renewed many times a second, but a status file only once. */
static inline bool sg_control_wants_eviction(const struct sg_control *control, uint64_t now_ns)
{
	return control->eviction_ns && control->eviction_ns + 3 * SG_SECOND > now_ns;
}
