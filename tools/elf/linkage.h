/* What a file tells the loader. Read from its segments, as the loader does, not its sections. */
#pragma once

#include "elf/file.h"
#include "util/array.h"

struct sg_version_need {
	char *library, *version; /* such as libc.so.6 and GLIBC_2.34 */
	bool is_weak;
};

/* A text is NULL where the file has none. */
struct sg_linkage {
	char *interpreter, *soname, *rpath, *runpath;
	uint64_t flags_1; /* DF_1_* */
	struct sg_strings needed, versions;
	struct {
		struct sg_version_need *at;
		size_t count;
	} version_needs;
};

/* Free the linkage whatever the result. */
bool sg_linkage_read(struct sg_linkage *linkage, const struct sg_elf *elf, struct sg_error *error);
void sg_linkage_free(struct sg_linkage *linkage);

/* The newest version that the file defines in the family of `like` (GLIBCXX_3.4.30), or NULL. */
const char *sg_linkage_newest(const struct sg_linkage *linkage, const char *like);

/* The value of the first dynamic entry with that tag, or 0. */
uint64_t sg_elf_dynamic_value(const struct sg_elf *elf, int64_t tag);
