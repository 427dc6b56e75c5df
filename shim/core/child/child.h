/*
 * Keeps the job's children in the job, whatever was done to their environment. A child may be
 * started after vfork or in a signal handler, so nothing here allocates or takes a lock.
 */
#pragma once

#include <stddef.h>

#include "core/child/executable.h"

/* A child that is started with this variable leaves the job. */
#define SG_LEAVE_VARIABLE "SLOTGPU_LEAVE"

struct sg_parent {
	const char *marker;  /* its text */
	const char *library; /* an absolute path */
};

struct sg_child {
	struct sg_parent parent;
	char *const *env;
	bool leaves;
	bool is_bare, may_be_bare; /* without the shim: for certain, and perhaps */
	bool has_shim, has_marker, has_other_job, has_own_variables;
	size_t marker_bytes, change_bytes;
};

/* The bytes of room that the child's environment needs, or 0 if `env` is right. Changes errno. */
size_t sg_child_plan(struct sg_child *child, const struct sg_parent *parent,
                     const struct sg_executable *executable, char *const *env);

/* `room` is aligned. The result lies in it and shares the other strings, or is `env` after all. */
char **sg_child_environment(const struct sg_child *child, void *room);
