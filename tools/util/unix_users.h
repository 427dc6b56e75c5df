/* The names of Unix users and groups. Each is looked up once, since that may ask a server. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

struct sg_unix_account {
	char *name; /* its number, if it has none */

	/* It is no person's: root, nobody, a system account or one that cannot log in. */
	bool runs_others_jobs;
};

const struct sg_unix_account *sg_unix_user(uid_t uid);
const struct sg_unix_account *sg_unix_group(gid_t gid);
