/* A file system as a container would see it: an unpacked image, with host files bound in. */
#pragma once

#include <limits.h>
#include <stdbool.h>
#include <stddef.h>

/* A host file or directory, and its absolute path inside, which has no symbolic link or "..". */
struct sg_bind {
	const char *host, *inside;
};

/* {0} is the host itself. Of two binds that cover a path, the later one wins. */
struct sg_root {
	const char *directory;
	const struct sg_bind *binds;
	size_t bind_count;
};

struct sg_place {
	char inside[PATH_MAX], host[PATH_MAX];
};

/*
 * As realpath inside the root: links never lead out of it. A relative path starts at the working
 * directory, or in an image at "/". False and errno on failure.
 */
bool sg_root_resolve(const struct sg_root *root, const char *path, struct sg_place *place);

/* As sg_read_file, for regular files only. */
char *sg_root_read(const struct sg_root *root, const char *path, size_t *size);
