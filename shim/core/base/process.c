#include "core/base/process.h"

#include <dirent.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include "core/base/system.h"
#include "core/base/text.h"

#define FIELDS_FROM_STATE_TO_START 19
#define PROCESS_LIST_STEP 1024

static struct sg_process_list *kept_process_list;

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

struct sg_process sg_process_self(void)
{
	return (struct sg_process){(uint64_t)getpid(), pid_namespace("/proc/self"),
	                           start_ticks("/proc/self")};
}

/* From outside its namespace a process has another pid, but the same start. */
static int by_start(const void *a, const void *b)
{
	return memcmp(&((const struct sg_process *)a)->pid_namespace,
	              &((const struct sg_process *)b)->pid_namespace, 2 * sizeof(uint64_t));
}

static uint64_t ticks_now(void)
{
	struct timespec now;
	uint64_t per_second = (uint64_t)sysconf(_SC_CLK_TCK);

	clock_gettime(CLOCK_BOOTTIME, &now);
	return (uint64_t)now.tv_sec * per_second + (uint64_t)now.tv_nsec * per_second / SG_SECOND;
}

static void take_process_list(struct sg_process_list *process_list)
{
	DIR *listing = opendir("/proc");
	char directory[32];

	process_list->count = 0;
	process_list->ticks = ticks_now();
	if (!listing)
		return;
	for (const struct dirent *entry; (entry = readdir(listing));) {
		if (!sg_is_digit(entry->d_name[0]) ||
		    !SG_FORMAT(directory, "/proc/%s", entry->d_name))
			continue;
		if (process_list->count % PROCESS_LIST_STEP == 0) {
			void *larger = realloc(process_list->at,
			                       (process_list->count + PROCESS_LIST_STEP) *
			                               sizeof *process_list->at);

			if (!larger)
				break;
			process_list->at = larger;
		}
		process_list->at[process_list->count++] =
			(struct sg_process){0, pid_namespace(directory), start_ticks(directory)};
	}
	closedir(listing);
	if (process_list->count)
		qsort(process_list->at, process_list->count, sizeof *process_list->at, by_start);
}

static bool is_in(const struct sg_process_list *process_list, struct sg_process process)
{
	return process_list->count &&
	       bsearch(&process, process_list->at, process_list->count, sizeof process, by_start);
}

static bool is_alive_elsewhere(const struct sg_process *process)
{
	struct sg_process_list once = {0}, *process_list = kept_process_list ?: &once;

	if (!process_list->ticks ||
	    (process->start_ticks >= process_list->ticks && process->start_ticks <= ticks_now()))
		take_process_list(process_list);

	/* Another user's process does not tell its namespace. */
	bool is_alive = is_in(process_list, *process) ||
	                (process_list->is_lenient &&
	                 is_in(process_list, (struct sg_process){0, 0, process->start_ticks}));

	free(once.at);
	return is_alive;
}

void sg_process_keep_process_list(struct sg_process_list *process_list)
{
	if (kept_process_list)
		free(kept_process_list->at);
	kept_process_list = process_list;
}

bool sg_process_is_alive(const struct sg_process *process)
{
	char directory[32];

	if (!process->pid || !process->start_ticks)
		return false;
	if (process->pid_namespace != pid_namespace("/proc/self"))
		return is_alive_elsewhere(process);
	SG_FORMAT(directory, "/proc/%" PRIu64, process->pid);
	return start_ticks(directory) == process->start_ticks;
}

void sg_boot_id(char id[SG_BOOT_ID_SIZE])
{
	sg_read_text("/proc/sys/kernel/random", "boot_id", id, SG_BOOT_ID_SIZE);
}
