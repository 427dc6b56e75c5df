#include "hook/files_thread.h"

#include <dirent.h>
#include <sched.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "core/base/system.h"
#include "core/base/text.h"
#include "hook/thread.h"

#define IDLE_NS (2 * SG_SECOND)

/* The same on every processor, and missing from older headers. */
#define CLOSE_RANGE_CALL 436
#define UNSHARE_FIRST 2

enum { ABSENT, IDLE, CALLED };

static void forget_in_child(void);

static struct sg_mutex lock = SG_MUTEX(forget_in_child);
static atomic_uint state;
static void (*called)(void *);
static void *called_with;

static void forget_in_child(void)
{
	state = ABSENT;
}

/* A copy of the program's descriptors would keep its pipes open. close_range needs Linux 5.9. */
static void leave_descriptors(void)
{
	if (syscall(CLOSE_RANGE_CALL, 0, ~0U, UNSHARE_FIRST) == 0 ||
	    access("/proc/thread-self/fd", R_OK) != 0 || syscall(SYS_unshare, CLONE_FILES) != 0)
		return;
	close(STDIN_FILENO); /* so that there is a number for the listing */

	DIR *listing = opendir("/proc/thread-self/fd");
	const struct dirent *entry;
	int fd;

	while (listing && (entry = readdir(listing)))
		if (sg_parse_int(entry->d_name, &fd) && fd != dirfd(listing))
			close(fd);
	if (listing)
		closedir(listing);
}

static void *run(void *unused)
{
	prctl(PR_SET_NAME, "slotgpu-files");
	leave_descriptors();
	for (unsigned idle = IDLE; !atomic_compare_exchange_strong(&state, &idle, ABSENT);
	     idle = IDLE) {
		called(called_with);
		state = IDLE;
		sg_thread_wake(&state);
		for (uint64_t end_ns = sg_monotonic_ns() + IDLE_NS;
		     state == IDLE && sg_monotonic_ns() < end_ns;)
			sg_thread_wait(&state, IDLE, end_ns);
	}
	return unused;
}

void sg_files_thread_call(void (*function)(void *), void *argument)
{
	SG_LOCKED(&lock);

	called = function;
	called_with = argument;
	if (atomic_exchange(&state, CALLED) == IDLE) {
		sg_thread_wake(&state);
	} else if (!sg_thread_start(run)) {
		state = ABSENT;
		function(argument);
	}
	while (state == CALLED)
		sg_thread_wait(&state, CALLED, UINT64_MAX);
}
