/* HTCondor's configuration, as its own tools read it. */
#pragma once

#include "core/base/error.h"

#define SG_WRAPPER_NAME "slotgpu-wrapper"

enum sg_knobs_view {
	SG_KNOBS_IN_FORCE,
	SG_KNOBS_OF_SITE,  /* as if there were no drop-in of ours */
	SG_KNOBS_FROM_JOB, /* in force, whatever this process's variables say */
};

/*
 * The knobs that concern us, as `NAME = value` lines for the caller to free. They are empty where
 * HTCondor is not installed, and NULL if it cannot read its configuration.
 */
char *sg_knobs_read(enum sg_knobs_view view, struct sg_error *error);

/* The value as that daemon has it, without quotes, for the caller to free; "" if it is not set. */
char *sg_knobs_get(const char *knobs, const char *daemon, const char *name);

/* Whether the startd's value is not empty; and whether it is one of the words for true. */
bool sg_knobs_have(const char *knobs, const char *name);
bool sg_knobs_is_true(const char *knobs, const char *name, bool otherwise);

/* The names of all knobs that are some slot's START, with spaces between, to be freed. */
char *sg_knobs_start_names(const char *knobs);

/* "FILE, line N" of the setting in force, for the caller to free. */
char *sg_knobs_origin(const char *daemon, const char *name);

/* What one of HTCondor's tools prints, for the caller to free. `status` may be NULL. */
char *sg_knobs_run_tool(const char *tool, const char *arguments, int *status);
