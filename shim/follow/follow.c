#include "follow/follow.h"

#include <limits.h>
#include <sched.h>
#include <unistd.h>

#include "core/base/system.h"
#include "core/base/text.h"
#include "core/child/unseen.h"
#include "job/job.h"

static const char *own_path; /* absolute; NULL while children are left alone */

static const char *made_absolute(const char *path)
{
	SG_KEEP_ERRNO;
	struct sg_buffer whole = {0};
	char directory[PATH_MAX];

	if (!getcwd(directory, sizeof directory))
		return NULL;
	sg_buffer_add(&whole, "%s/%s", directory, path);
	return sg_buffer_take(&whole);
}

void sg_follow_start(void)
{
	const char *path = sg_loader_own_path();

	own_path = !path || *path == '/' ? path : made_absolute(path);
}

/* A damaged marker is not forced on a child, so that it can be unset. */
bool sg_follow_is_on(void)
{
	const char *marker = sg_job_marker_text();

	return own_path && !sg_is_privileged() && !sg_is_command() && sg_marker_is_whole(marker) &&
	       !sg_marker_field_equals(sg_marker_field(marker, "mode"), "off");
}

size_t sg_follow_plan(struct sg_child *child, const struct sg_executable *executable,
                      char *const *env)
{
	SG_KEEP_ERRNO;
	struct sg_parent parent = {sg_job_marker_text(), own_path};

	return sg_follow_is_on() ? sg_child_plan(child, &parent, executable, env) : 0;
}

/* ---- Calls after which the job's files may be out of reach ---- */

static void map_ledgers(void)
{
	SG_KEEP_ERRNO;

	if (sg_follow_is_on())
		sg_unseen_map_ledgers(sg_job_marker_text());
}

SG_EXPORTED int chroot(const char *path)
{
	map_ledgers();
	return SG_NEXT(chroot)(path);
}

SG_EXPORTED int unshare(int flags)
{
	if (flags & CLONE_NEWNS)
		map_ledgers();
	return SG_NEXT(unshare)(flags);
}

SG_EXPORTED int setns(int fd, int nstype)
{
	map_ledgers();
	return SG_NEXT(setns)(fd, nstype);
}
