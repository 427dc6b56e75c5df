/* The files of amdgpu that change as processes come and go. Each is made when it is opened. */
#include <fcntl.h>
#include <ftw.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "amd.h"
#include "ledger.h"

#define PROCESSES "/sys/class/kfd/kfd/proc"

FILE *amd_open_memory_used(const char *path)
{
	char resolved[PATH_MAX];
	const struct gpu *gpu;

	if (!strstr(path, "/mem_info_vram_used") || !realpath(path, resolved))
		return NULL;
	for (int index = 0; (gpu = gpu_by_index(AMD, index)); index++) {
		if (!strstr(resolved, gpu->pci))
			continue;

		FILE *file = fdopen(memfd_create("used", MFD_CLOEXEC), "w+");

		fprintf(file, "%llu\n", (unsigned long long)memory_of_job(NULL, gpu));
		rewind(file);
		return file;
	}
	return NULL;
}

/* Makes the directories above the file too. Any user may replace it, and none sees it half made. */
static void put(char *path, uint64_t number)
{
	char draft[PATH_MAX + 16];

	for (char *slash = strstr(path, PROCESSES); (slash = strchr(slash + 1, '/'));) {
		*slash = '\0';
		if (mkdir(path, 0777) == 0)
			chmod(path, 0777);
		*slash = '/';
	}
	snprintf(draft, sizeof draft, "%s.%d", path, getpid());

	int fd = (int)syscall(SYS_openat, AT_FDCWD, draft, O_WRONLY | O_CREAT | O_CLOEXEC, 0644);

	dprintf(fd, "%llu\n", (unsigned long long)number);
	close(fd);
	rename(draft, path);
}

#define PUT(number, format, ...)                                        \
	do {                                                            \
		char path[PATH_MAX + 64];                               \
                                                                        \
		snprintf(path, sizeof path, "%s/" format, __VA_ARGS__); \
		put(path, number);                                      \
	} while (0)

/* A process has one queue on each GPU where it holds memory. False if there is none. */
static bool describe_process(const char *directory, int pid)
{
	const struct gpu *gpu;
	int queues = 0;

	for (int index = 0; (gpu = gpu_by_index(AMD, index)); index++) {
		uint64_t bytes = memory_of_process(pid, gpu);

		if (!bytes)
			continue;
		PUT(pid, "%s", directory, "pasid");
		PUT(bytes, "vram_%u", directory, gpu->driver_id);
		PUT(0, "sdma_%u", directory, gpu->driver_id);
		PUT(0, "stats_%u/cu_occupancy", directory, gpu->driver_id);
		PUT(0, "stats_%u/evicted_ms", directory, gpu->driver_id);
		PUT(gpu->driver_id, "queues/%d/gpuid", directory, queues++);
	}
	return queues;
}

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *place)
{
	(void)status, (void)kind, (void)place;
	remove(path);
	return 0;
}

void amd_before_listing(const char *path)
{
	char name[64], directory[PATH_MAX];

	if (strcmp(path, PROCESSES) != 0 && strcmp(path, PROCESSES "/") != 0)
		return;
	for (unsigned i = 0; i < ledger_account_count(); i++) {
		int pid = ledger()->accounts[i].pid;

		snprintf(name, sizeof name, "fs" PROCESSES "/%d", pid);
		if (!describe_process(state_path(directory, name), pid))
			nftw(directory, remove_entry, 4, FTW_DEPTH | FTW_PHYS);
	}
}
