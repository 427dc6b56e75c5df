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
#include "records/workers.h"

/* A scheduler may kill the watcher together with the job, so it notes the time this often. */
#define TOUCH_PERIOD_MS 1000
#define POLL_WITHOUT_PIDFD_MS 100
#define WORKER_PERIOD_MS 500

struct watched_ledger {
	const char *path;
	int lock; /* -1 once its job has ended */
	struct sg_ledger *ledger;
	struct sg_ledger_identity identity;
	uint32_t version;
};

struct watch {
	struct watched_ledger ledgers[SG_MAX_NESTING];
	int count;
	struct sg_process first;
	struct pollfd waits[2]; /* for its end, and for that of a process that used a GPU */
	const struct sg_observer *observer;
};

#define EACH_WATCHED(each, watch)                                  \
	for (struct watched_ledger * (each) = (watch)->ledgers;    \
	     (each) < (watch)->ledgers + (watch)->count; (each)++) \
		if ((each)->lock >= 0)

static void close_from(int first)
{
	if (syscall(SYS_close_range, first, ~0u, 0) == 0)
		return;
	for (long fd = first, end = sysconf(_SC_OPEN_MAX); fd < end && fd < 65536; fd++)
		close((int)fd);
}

/* It moves none, since the job may have no descriptor to spare. */
static void close_others(struct watch *watch)
{
	int last = watch->waits[0].fd;

	EACH_WATCHED(watched, watch)
		last = watched->lock > last ? watched->lock : last;
	for (int fd = 0; fd < last; fd++) {
		bool is_kept = fd == watch->waits[0].fd;

		EACH_WATCHED(watched, watch)
			is_kept |= fd == watched->lock;
		if (!is_kept)
			close(fd);
	}
	close_from(last + 1);
}

static bool outlasts_a_wait(struct watch *watch)
{
	const struct pollfd *end = &watch->waits[0];

	poll(watch->waits, 2, end->fd < 0 ? POLL_WITHOUT_PIDFD_MS : TOUCH_PERIOD_MS);
	return end->fd < 0 ? sg_process_is_alive(&watch->first) : !end->revents;
}

/* A process that ends closes the ledger's file. So does our own reaping, so drop those events. */
static void observe(const struct watch *watch)
{
	char events[1024];

	while (read(watch->waits[1].fd, events, sizeof events) > 0)
		;
	watch->observer->notify(watch->observer->context);
}

static void drop(struct watched_ledger *watched)
{
	close(watched->lock);
	watched->lock = -1;
}

static void touch_all(struct watch *watch)
{
	EACH_WATCHED(watched, watch) {
		if (!watched->ledger ||
		    !sg_ledger_is_intact(watched->ledger, watched->version, &watched->identity)) {
			drop(watched);
			continue;
		}
		sg_ledger_touch(watched->ledger);
		sg_ledger_reap(watched->path, watched->ledger, SG_UNKNOWN);
		if (sg_status_file_take_heartbeat(watched->ledger))
			sg_status_file_post(watched->path, watched->ledger, SG_UNKNOWN, true);
	}
	if (watch->observer)
		observe(watch);
}

/* Another task or run of the same job has a watcher of its own. */
static bool has_only_workers(const struct watched_ledger *watched)
{
	return watched->identity.lifetime == SG_WHILE_RUNNING &&
	       !sg_ledger_has_live_first_process(watched->ledger) &&
	       (sg_ledger_is_locked(watched->lock, SG_LOCK_MEMBER) ||
	        sg_has_worker(watched->ledger, geteuid()));
}

/* Returns whether any is left. */
static bool drop_ended(struct watch *watch, bool is_first_alive)
{
	bool is_any_left = false;

	EACH_WATCHED(watched, watch) {
		if (is_first_alive || has_only_workers(watched)) {
			is_any_left = true;
		} else {
			sg_status_file_post(watched->path, watched->ledger, SG_UNKNOWN, false);
			drop(watched);
		}
	}
	return is_any_left;
}

static _Noreturn void be_watcher(struct watch *watch)
{
	struct sg_error unused;
	bool is_alive = true;

	close_others(watch);
	prctl(PR_SET_NAME, "slotgpu-watch");
	if (chdir("/") != 0)
		_exit(0);
	EACH_WATCHED(watched, watch) {
		if (!(watched->ledger = sg_ledger_map(watched->path, &unused)))
			continue;
		watched->identity = watched->ledger->identity;
		watched->version = watched->ledger->version;
	}
	if (watch->observer) {
		/* It may run a program, whose pipe must not have a standard stream's number. */
		for (int fd = 0; fd >= 0 && fd < STDERR_FILENO;)
			fd = open("/dev/null", O_RDWR | O_CLOEXEC);
		watch->waits[1].fd = inotify_init1(IN_NONBLOCK | IN_CLOEXEC);
		inotify_add_watch(watch->waits[1].fd, watch->ledgers[0].path, IN_CLOSE_WRITE);
	}
	for (touch_all(watch); drop_ended(watch, is_alive); touch_all(watch)) {
		if (is_alive)
			is_alive = outlasts_a_wait(watch);
		else
			poll(NULL, 0, WORKER_PERIOD_MS);
	}
	_exit(0);
}

/* An orphan would come back to such a process as a child, and a job's `wait` would never end. */
static bool adopts_orphans(void)
{
	int is_subreaper = 0;

	prctl(PR_GET_CHILD_SUBREAPER, &is_subreaper);
	return is_subreaper || getpid() == 1;
}

static bool leave_behind(struct watch *watch)
{
	sigset_t all, before, pending, child_only;

	sigfillset(&all);
	sigprocmask(SIG_SETMASK, &all, &before);
	sigpending(&pending);

	pid_t child = fork();

	if (child == 0) {
		if (setsid() >= 0 && fork() == 0)
			be_watcher(watch);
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

bool sg_watcher_start(const struct sg_job_setup *setup, pid_t first,
                      const struct sg_observer *observer)
{
	struct watch watch = {.first = sg_process_of(first), .observer = observer};

	if (adopts_orphans())
		return false;
	for (int i = setup->first_depth; i < setup->marker.ledger_count; i++) {
		const char *path = setup->marker.ledgers[i];

		watch.ledgers[watch.count++] = (struct watched_ledger){
			.path = path, .lock = sg_ledger_lock(path, SG_LOCK_WATCHER)};
	}

	SG_AUTO_CLOSE int pidfd = (int)syscall(SYS_pidfd_open, first, 0);

	watch.waits[0] = (struct pollfd){.fd = pidfd, .events = POLLIN};
	watch.waits[1] = (struct pollfd){.fd = -1, .events = POLLIN};

	bool has_started = watch.count && watch.ledgers[0].lock >= 0 && leave_behind(&watch);

	EACH_WATCHED(watched, &watch)
		drop(watched);
	return has_started;
}
