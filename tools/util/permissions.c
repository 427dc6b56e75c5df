#include "util/permissions.h"

#include <libgen.h>
#include <stdlib.h>
#include <string.h>

#include "core/base/text.h"

#define READ_BITS (S_IRGRP | S_IROTH)
#define SEARCH_BITS (S_IXGRP | S_IXOTH)

static bool is_closed(const char *path, enum sg_audience audience)
{
	struct stat status;

	return stat(path, &status) == 0 &&
	       !(status.st_mode & audience & (S_ISDIR(status.st_mode) ? SEARCH_BITS : READ_BITS));
}

static bool walk_up(const char *path, enum sg_audience audience, char closed[PATH_MAX])
{
	char copy[PATH_MAX], *part = copy;

	for (SG_COPY(copy, path); !is_closed(part, audience); part = dirname(part))
		if (strcmp(part, "/") == 0 || strcmp(part, ".") == 0)
			return false;
	sg_copy(closed, PATH_MAX, part);
	return true;
}

bool sg_find_closed(const char *path, enum sg_audience audience, char closed[PATH_MAX])
{
	char real[PATH_MAX];

	/* Both the way to a link and the way to its target must be open. */
	return (realpath(path, real) && walk_up(real, audience, closed)) ||
	       walk_up(path, audience, closed);
}
