#include "core/base/process.h"

#include <dirent.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include "core/base/array.h"
#include "core/base/system.h"
#include "core/base/text.h"

#define FIELDS_FROM_STATE_TO_START 19

struct sg_process_list *sg_process_cache;

/* 0 if the process is gone or a zombie. */
static uint64_t start_ticks(const char *directory)
{
	char text[1024];
	uint64_t ticks;

	/* The program's name comes first, and may hold anything. */
	char *rest = sg_read_text(directory, "stat", text, sizeof text) ? strrchr(text, ')') : NULL;

	if (!rest || !rest[1] || rest[2] == 'Z')
		return 0;
	rest += 2;
	for (int i = 0; i < FIELDS_FROM_STATE_TO_START; i++)
		sg_strsep(&rest, " ");
	return rest && sg_scan_number(rest, &ticks) ? ticks : 0;
}

static uint64_t pid_namespace(const char *directory)
{
	char path[64], target[64] = "";
	uint64_t inode;

	SG_FORMAT(path, "%s/ns/pid", directory);
	if (readlink(path, target, sizeof target - 1) < 0 || !sg_skip_prefix(target, "pid:["))
		return 0;
	return sg_scan_number(sg_skip_prefix(target, "pid:["), &inode) ? inode : 0;
}

struct sg_process sg_process_of(int pid)
{
	char directory[32] = "/proc/self";

	if (pid)
		SG_FORMAT(directory, "/proc/%d", pid);
	return (struct sg_process){(uint64_t)(pid ?: getpid()), pid_namespace("/proc/self"),
	                           start_ticks(directory)};
}

/* From outside its namespace a process has another pid, but the same start. */
static int by_start(const void *a, const void *b)
{
	const struct sg_process *left = a, *right = b;

	if (left->pid_namespace != right->pid_namespace)
		return left->pid_namespace < right->pid_namespace ? -1 : 1;
	return (left->start_ticks > right->start_ticks) - (left->start_ticks < right->start_ticks);
}

static uint64_t ticks_now(void)
{
	struct timespec now;
	uint64_t per_second = (uint64_t)sysconf(_SC_CLK_TCK);

	clock_gettime(CLOCK_BOOTTIME, &now);
	return (uint64_t)now.tv_sec * per_second + (uint64_t)now.tv_nsec * per_second / SG_SECOND;
}

static void list_processes(struct sg_process_list *list)
{
	DIR *listing = opendir("/proc");
	char directory[32];

	list->count = 0;
	list->ticks = ticks_now();
	if (!listing)
		return;
	for (const struct dirent *entry; (entry = readdir(listing));) {
		uint64_t pid;

		if (!sg_scan_number(entry->d_name, &pid) ||
		    !SG_FORMAT(directory, "/proc/%s", entry->d_name))
			continue;

		struct sg_process *larger = sg_array_grow(list->at, list->count, sizeof *larger);

		if (!larger)
			break;
		list->at = larger;
		list->at[list->count++] =
			(struct sg_process){pid, pid_namespace(directory), start_ticks(directory)};
	}
	closedir(listing);
	if (list->count)
		qsort(list->at, list->count, sizeof *list->at, by_start);
}

static int pid_in(const struct sg_process_list *list, struct sg_process process)
{
	const struct sg_process *found =
		list->count ? bsearch(&process, list->at, list->count, sizeof process, by_start)
			    : NULL;

	return found ? (int)found->pid : 0;
}

static int find_in_other_namespace(const struct sg_process *process)
{
	struct sg_process_list once = {0}, *list = sg_process_cache ?: &once;

	/* A list cannot hold a process that started after it was made. */
	if (!list->ticks ||
	    (process->start_ticks >= list->ticks && process->start_ticks <= ticks_now()))
		list_processes(list);

	int pid = pid_in(list, *process);

	if (!pid && list->is_lenient)
		pid = pid_in(list, (struct sg_process){0, 0, process->start_ticks});
	free(once.at);
	return pid;
}

int sg_process_find(const struct sg_process *process)
{
	char directory[32];

	if (!process->pid || !process->start_ticks)
		return 0;
	if (process->pid_namespace != pid_namespace("/proc/self"))
		return find_in_other_namespace(process);
	SG_FORMAT(directory, "/proc/%" PRIu64, process->pid);
	return start_ticks(directory) == process->start_ticks ? (int)process->pid : 0;
}

void sg_process_keep(struct sg_process *places, size_t count, struct sg_process process)
{
	for (struct sg_process *place = places; place < places + count; place++) {
		/* One in another namespace stays, as only a search of all processes could tell. */
		if (place->pid && place->pid_namespace != process.pid_namespace)
			continue;
		if (place->pid == process.pid || !sg_process_is_alive(place)) {
			place->start_ticks = process.start_ticks;
			place->pid_namespace = process.pid_namespace;
			place->pid = process.pid;
			return;
		}
	}
}

void sg_boot_id(char id[SG_BOOT_ID_SIZE])
{
	sg_read_text("/proc/sys/kernel/random", "boot_id", id, SG_BOOT_ID_SIZE);
}
