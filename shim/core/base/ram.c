#include "core/base/ram.h"

#include <limits.h>
#include <string.h>

#include "core/base/system.h"
#include "core/base/text.h"

#define KIB 1024

/* The files of one version of cgroups, and the lines of memory.stat that count cached files. */
struct memory_controller {
	char mount[24], limits[2][24], usage[24], cached[2][24];
};

static const struct memory_controller unified = {"/sys/fs/cgroup",
                                                 {"memory.max", "memory.high"},
                                                 "memory.current",
                                                 {"active_file ", "inactive_file "}};
static const struct memory_controller legacy = {"/sys/fs/cgroup/memory",
                                                {"memory.limit_in_bytes", "memory.limit_in_bytes"},
                                                "memory.usage_in_bytes",
                                                {"total_active_file ", "total_inactive_file "}};

static char *read_in(const char *directory, const char *name)
{
	char path[PATH_MAX];

	return SG_FORMAT(path, "%s/%s", directory, name) ? sg_read_file(path, NULL) : NULL;
}

/* The number on the line that starts with `key`. */
static uint64_t read_number(const char *directory, const char *name, const char *key,
                            uint64_t otherwise)
{
	SG_AUTO_FREE char *text = read_in(directory, name);
	uint64_t number;

	for (const char *line = text, *rest; line; line = sg_next_line(line))
		if ((rest = sg_skip_prefix(line, key)) &&
		    sg_scan_number(rest + strspn(rest, " \t"), &number))
			return number;
	return otherwise;
}

static uint64_t left_in(const char *directory, const struct memory_controller *files)
{
	uint64_t limit = UINT64_MAX, used = read_number(directory, files->usage, "", 0);

	for (int i = 0; i < 2; i++) {
		limit = sg_min(limit, read_number(directory, files->limits[i], "", UINT64_MAX));
		used -= sg_min(used, read_number(directory, "memory.stat", files->cached[i], 0));
	}
	return limit - sg_min(limit, used);
}

/* The limit may be on any cgroup above the process's. */
static uint64_t left_under(const char *root, const struct memory_controller *files, char *cgroup)
{
	uint64_t least = UINT64_MAX;
	char directory[PATH_MAX];

	for (char *end = cgroup + strlen(cgroup); end; end = strrchr(cgroup, '/')) {
		*end = '\0';
		if (SG_FORMAT(directory, "%s%s%s", root, files->mount, cgroup))
			least = sg_min(least, left_in(directory, files));
	}
	return least;
}

uint64_t sg_ram_available(const char *root)
{
	uint64_t least =
		sg_times(read_number(root, "proc/meminfo", "MemAvailable:", UINT64_MAX), KIB);
	SG_AUTO_FREE char *text = read_in(root, "proc/self/cgroup");
	char *rest = text;

	/* Each line is ID:CONTROLLERS:PATH. */
	for (char *line; (line = sg_strsep(&rest, "\n"));) {
		sg_strsep(&line, ":");

		const char *controllers = sg_strsep(&line, ":");

		if (line && (!*controllers || strstr(controllers, "memory")))
			least = sg_min(least,
			               left_under(root, *controllers ? &legacy : &unified, line));
	}
	return least;
}

uint64_t sg_ram_resident(void)
{
	return sg_times(read_number("/proc/self", "status", "VmRSS:", 0), KIB);
}
