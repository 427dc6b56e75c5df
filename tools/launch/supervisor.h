/* Runs a command as a child, for when there is work to do after it, and stays out of its way. */
#pragma once

#include "core/child/child.h"

enum { SG_EXIT_OWN_FAILURE = 125, SG_EXIT_CANNOT_EXECUTE = 126, SG_EXIT_NOT_FOUND = 127 };

/* Once this names a job, the command starts as the job's own children do. */
extern struct sg_parent sg_command_parent;

/* Becomes the command, or exits as `env` would. */
_Noreturn void sg_execute(char **command);

struct sg_supervision {
	int kept_fd;                 /* stays open, as standard error does; or -1 */
	void (*tick)(void *context); /* called after each period with no signal; or NULL */
	void *context;
	int period_s;
};

/*
 * Executes the command in a child. Passes signals on to it, stops when it stops, and takes it along
 * if killed. Closes our descriptors. Returns the child's wait status, or -1 and errno.
 */
int sg_supervise(char **command, const struct sg_supervision *how);

/* Ends this process as that wait status says that the child ended. */
_Noreturn void sg_end_like(int status);
