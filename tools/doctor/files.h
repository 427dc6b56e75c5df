/* Looking for files, and into them. Text that is returned is a phrase: see diagnosis.h. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

/* The path with its links resolved, or as it is if that fails. */
const char *sg_real_path(const char *path);

/* The start of a small file, such as one of sysfs, without blanks around it; or "". */
const char *sg_read_line(const char *directory, const char *name);

/* The real path of a program on PATH, or NULL. */
const char *sg_find_program(const char *name);

/* The directory above the one that such a program is in, or NULL. */
const char *sg_installation_prefix(const char *program);

/* A file that cannot be read is mapped as an empty one. */
struct sg_mapping {
	const char *bytes;
	size_t size;
};

struct sg_mapping sg_mapping_open(const char *path);
void sg_mapping_close(const struct sg_mapping *mapping);
#define SG_AUTO_UNMAP __attribute__((cleanup(sg_mapping_close)))

bool sg_file_contains(const char *path, const char *text);
