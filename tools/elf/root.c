#include "elf/root.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "core/base/system.h"
#include "core/base/text.h"

#define MOST_LINKS 40 /* the kernel's limit */

static bool fail(int cause)
{
	errno = cause;
	return false;
}

/* What follows `directory` in `path`, or NULL if the path is elsewhere. */
static const char *below(const char *path, const char *directory)
{
	const char *rest = sg_skip_prefix(path, directory);

	return rest && (!*rest || *rest == '/') ? rest : NULL;
}

/* A container runtime creates the directories above a bind if the image lacks them. */
static bool leads_to_bind(const struct sg_root *root, const char *inside)
{
	for (size_t i = 0; i < root->bind_count; i++)
		if (below(root->binds[i].inside, inside))
			return true;
	return false;
}

static bool find_on_host(const struct sg_root *root, struct sg_place *place)
{
	for (size_t i = root->bind_count; i--;) {
		const char *rest = below(place->inside, root->binds[i].inside);
		char source[PATH_MAX];

		if (rest)
			return realpath(root->binds[i].host, source) &&
			       (SG_FORMAT(place->host, "%s%s", source, rest) || fail(ENAMETOOLONG));
	}
	return SG_FORMAT(place->host, "%s%s", root->directory ?: "", place->inside) ||
	       fail(ENAMETOOLONG);
}

static void go_up(char *inside)
{
	char *slash = strrchr(inside, '/');

	if (slash)
		*slash = '\0';
}

/* Enters `name`. If that is a link, stays and gives its target; otherwise `target` is empty. */
static bool step(const struct sg_root *root, const char *name, struct sg_place *place,
                 char target[PATH_MAX])
{
	size_t used = strlen(place->inside);

	if (!sg_format(place->inside + used, PATH_MAX - used, "/%s", name))
		return fail(ENAMETOOLONG);
	if (!find_on_host(root, place))
		return false;

	ssize_t length = readlink(place->host, target, PATH_MAX - 1);

	target[length < 0 ? 0 : length] = '\0';
	if (length < 0)
		return errno == EINVAL || (errno == ENOENT && leads_to_bind(root, place->inside));
	place->inside[target[0] == '/' ? 0 : used] = '\0';
	return true;
}

bool sg_root_resolve(const struct sg_root *root, const char *path, struct sg_place *place)
{
	char todo[PATH_MAX], target[PATH_MAX], *rest = todo;
	int links = 0;

	if (!SG_FORMAT(todo, "%s", path))
		return fail(ENAMETOOLONG);
	place->inside[0] = '\0';
	if (path[0] != '/' && !root->directory && !getcwd(place->inside, PATH_MAX))
		return false;
	if (strcmp(place->inside, "/") == 0)
		place->inside[0] = '\0';
	for (const char *name; (name = sg_strsep(&rest, "/"));) {
		if (strcmp(name, "..") == 0)
			go_up(place->inside);
		if (!*name || strcmp(name, ".") == 0 || strcmp(name, "..") == 0)
			continue;
		if (!step(root, name, place, target))
			return false;

		size_t used = strlen(target);

		if (!used)
			continue;
		if (++links > MOST_LINKS)
			return fail(ELOOP);
		if (!sg_format(target + used, PATH_MAX - used, "/%s", rest ?: ""))
			return fail(ENAMETOOLONG);
		SG_COPY(todo, target);
		rest = todo;
	}
	if (!place->inside[0])
		SG_COPY(place->inside, "/");
	return find_on_host(root, place);
}

char *sg_root_read(const struct sg_root *root, const char *path, size_t *size)
{
	struct sg_place place;
	struct stat status;

	if (!sg_root_resolve(root, path, &place) || stat(place.host, &status) != 0)
		return NULL;
	errno = EINVAL;
	return S_ISREG(status.st_mode) ? sg_read_file(place.host, size) : NULL;
}
