#include "util/unix_users.h"

#include <grp.h>
#include <pwd.h>
#include <stdlib.h>
#include <string.h>

#include "core/base/hash.h"
#include "core/state/state.h"
#include "util/cli.h"

#define FIRST_PERSON 1000
#define NOBODY 65534

struct cached_account {
	unsigned id;
	struct sg_unix_account account;
	UT_hash_handle hh;
};

static struct sg_unix_account *find(struct cached_account **table, unsigned id)
{
	struct cached_account *known;

	HASH_FIND(hh, *table, &id, sizeof id, known);
	if (!known) {
		known = sg_or_die(calloc(1, sizeof *known));
		known->id = id;
		HASH_ADD(hh, *table, id, sizeof id, known);
	}
	return &known->account;
}

static char *name_or_number(const char *name, unsigned id)
{
	return name ? sg_text("%s", name) : sg_text("%u", id);
}

const struct sg_unix_account *sg_unix_user(uid_t uid)
{
	static struct cached_account *users;
	struct sg_unix_account *account = find(&users, uid);

	if (!account->name) {
		const struct passwd *user = getpwuid(uid);
		const char *shell = user && user->pw_shell ? sg_last_name(user->pw_shell) : "";

		account->name = name_or_number(user ? user->pw_name : NULL, uid);
		account->runs_others_jobs = uid < FIRST_PERSON || uid == NOBODY ||
		                            strcmp(shell, "nologin") == 0 ||
		                            strcmp(shell, "false") == 0;
	}
	return account;
}

const struct sg_unix_account *sg_unix_group(gid_t gid)
{
	static struct cached_account *groups;
	struct sg_unix_account *account = find(&groups, gid);

	if (!account->name) {
		const struct group *group = getgrgid(gid);

		account->name = name_or_number(group ? group->gr_name : NULL, gid);
	}
	return account;
}
