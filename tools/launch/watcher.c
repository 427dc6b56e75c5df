#include "watcher.h"

#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <sys/inotify.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "core/base/system.h"
#include "core/state/ledger_file.h"
#include "core/state/status_file.h"

/* A scheduler may kill the watcher together with the job, so it notes the time this often. */
#define TOUCH_PERIOD_MS 2000
#define POLL_WITHOUT_PIDFD_MS 100
#define FIRST_FREE_FD 2

static void close_from(int first)
{
	if (syscall(SYS_close_range, first, ~0u, 0) == 0)
		return;
	for (long fd = first, end = sysconf(_SC_OPEN_MAX); fd < end && fd < 65536; fd++)
		close((int)fd);
}

struct watch {
	const char *path;
	struct sg_process job;
	struct pollfd waits[2]; /* for the job's end, and for that of a process that used a GPU */
	const struct sg_observer *observer;
};

static bool outlasts_a_wait(struct watch *watch)
{
	const struct pollfd *end = &watch->waits[0];

	poll(watch->waits, 2, end->fd < 0 ? POLL_WITHOUT_PIDFD_MS : TOUCH_PERIOD_MS);
	return end->fd < 0 ? sg_process_is_alive(&watch->job) : !end->revents;
}

/* A process that ends closes the ledger's file. So does our own reaping, so drop those events. */
static void observe(const struct watch *watch)
{
	char events[1024];

	while (read(watch->waits[1].fd, events, sizeof events) > 0)
		;
	watch->observer->notify(watch->observer->context);
}

static void follow(struct watch *watch, struct sg_ledger *ledger)
{
	const struct sg_ledger_identity identity = ledger->identity;

	if (watch->observer) {
		watch->waits[1].fd = inotify_init1(IN_NONBLOCK | IN_CLOEXEC);
		inotify_add_watch(watch->waits[1].fd, watch->path, IN_CLOSE_WRITE);
	}
	for (bool is_alive = true; sg_ledger_is_intact(ledger, &identity);
	     is_alive = outlasts_a_wait(watch)) {
		sg_ledger_touch(ledger);
		sg_ledger_reap(watch->path, ledger, SG_UNKNOWN);
		if (watch->observer)
			observe(watch);
		if (!is_alive) {
			sg_status_file_post(watch->path, ledger, SG_UNKNOWN, false);
			return;
		}
		if (sg_status_file_take_heartbeat(ledger))
			sg_status_file_post(watch->path, ledger, SG_UNKNOWN, true);
	}
}

static _Noreturn void be_watcher(struct watch *watch, int lock, int pidfd)
{
	int kept[] = {fcntl(lock, F_DUPFD, FIRST_FREE_FD),
	              fcntl(pidfd < 0 ? lock : pidfd, F_DUPFD, FIRST_FREE_FD)};
	struct sg_error unused;

	watch->waits[0] = (struct pollfd){.fd = pidfd < 0 ? -1 : 1, .events = POLLIN};
	watch->waits[1] = (struct pollfd){.fd = -1, .events = POLLIN};

	dup2(kept[0], 0);
	dup2(kept[1], 1);
	close_from(FIRST_FREE_FD);
	prctl(PR_SET_NAME, "slotgpu-watch");

	struct sg_ledger *ledger = sg_ledger_map(watch->path, &unused);

	if (ledger && chdir("/") == 0)
		follow(watch, ledger);
	_exit(0);
}

/* An orphan would come back to such a process as a child, and a job's `wait` would never end. */
static bool adopts_orphans(void)
{
	int is_subreaper = 0;

	prctl(PR_GET_CHILD_SUBREAPER, &is_subreaper);
	return is_subreaper || getpid() == 1;
}

bool sg_watcher_start(const char *ledger_path, const struct sg_observer *observer)
{
	if (adopts_orphans())
		return false;

	SG_AUTO_CLOSE int lock = sg_ledger_lock(ledger_path, SG_LOCK_WATCHER);
	SG_AUTO_CLOSE int pidfd = (int)syscall(SYS_pidfd_open, getpid(), 0);
	struct watch watch = {.path = ledger_path,
	                      .job = pidfd < 0 ? sg_process_self() : (struct sg_process){0},
	                      .observer = observer};
	sigset_t all, before, pending, child_only;

	if (lock < 0)
		return false;
	sigfillset(&all);
	sigprocmask(SIG_SETMASK, &all, &before);
	sigpending(&pending);

	pid_t child = fork();

	if (child == 0) {
		if (setsid() >= 0 && fork() == 0)
			be_watcher(&watch, lock, pidfd);
		_exit(0);
	}
	if (child > 0)
		waitpid(child, NULL, 0);

	/* The command must not inherit a SIGCHLD of ours. */
	sigemptyset(&child_only);
	sigaddset(&child_only, SIGCHLD);
	if (!sigismember(&pending, SIGCHLD))
		sigtimedwait(&child_only, NULL, &(struct timespec){0});
	sigprocmask(SIG_SETMASK, &before, NULL);
	return child > 0;
}
