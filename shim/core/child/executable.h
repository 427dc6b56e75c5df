/* Tells from a program's file whether it will load the shim. Allocates nothing and takes no lock.
 */
#pragma once

#include <stdbool.h>

struct sg_executable {
	int directory; /* as for openat */
	const char *path;
	bool is_on_path; /* a name with no slash is looked for in PATH */
};

enum sg_executable_kind {
	SG_EXECUTABLE_MISSING,    /* so nothing will start */
	SG_EXECUTABLE_DYNAMIC,    /* also what only the kernel or the shell can make sense of */
	SG_EXECUTABLE_NO_PRELOAD, /* static, privileged or unreadable: it may ignore LD_PRELOAD, in
	                         silence */
	SG_EXECUTABLE_OTHER_MACHINE, /* its loader would refuse the shim, with a message */
};

/* A script is of its interpreter's kind. Changes errno. */
enum sg_executable_kind sg_executable_kind(const struct sg_executable *executable);
