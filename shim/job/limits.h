/*
 * The limits that hold for this process now: those that its jobs began with, as `slotgpu set` and
 * `pause` have changed them. Call sg_recorder_check first.
 */
#pragma once

#include "job/recorder.h"

/* Those of the job at that depth. One that it only took over from the job around it follows that.
 */
struct sg_limits sg_job_limits(int depth);

/* A number that changes whenever any of them does. */
uint32_t sg_job_limits_changes(void);

/* These hold if they do for any of the jobs, and never under `mode = observe`. */
bool sg_job_is_backfill(void);
enum sg_hold sg_job_hold(void);
