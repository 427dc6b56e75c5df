#include "supervisor.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "core/base/text.h"
#include "util/cli.h"

/*
 * A signal to the process group reaches the command by itself, and one to our pid does not, but
 * both look alike to us. The signal probe is an idle member of the group that tells them apart.
 */
struct signal_probe {
	pid_t pid;
	int socket;
};

/* The reader of a pipe must see its end when the command closes it. We keep standard error. */
static void close_all_but(int kept, int also_kept)
{
	DIR *listing = opendir("/proc/self/fd");
	int fd;

	if (!listing)
		return;
	for (const struct dirent *entry; (entry = readdir(listing));)
		if (sg_parse_int(entry->d_name, &fd) && fd != kept && fd != also_kept &&
		    fd != STDERR_FILENO && fd != dirfd(listing))
			close(fd);
	closedir(listing);
}

static bool take_pending(int signal_number)
{
	sigset_t just_this;

	sigemptyset(&just_this);
	sigaddset(&just_this, signal_number);
	return sigtimedwait(&just_this, NULL, &(struct timespec){0}) == signal_number;
}

static _Noreturn void answer_probes(int socket)
{
	unsigned char signal_number;

	prctl(PR_SET_NAME, "slotgpu-witness");
	close_all_but(socket, -1);
	while (read(socket, &signal_number, 1) == 1) {
		bool saw_it = take_pending(signal_number);

		if (write(socket, &saw_it, 1) != 1)
			break;
	}
	_exit(0);
}

static struct signal_probe start_signal_probe(void)
{
	const struct timeval patience = {.tv_sec = 1}; /* someone may have stopped it */
	int ends[2];

	if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0)
		return (struct signal_probe){-1, -1};

	pid_t pid = fork();

	if (pid == 0) {
		close(ends[0]);
		answer_probes(ends[1]);
	}
	close(ends[1]);
	setsockopt(ends[0], SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof patience);
	return (struct signal_probe){pid, ends[0]};
}

static bool went_to_group(const struct signal_probe *signal_probe, int signal_number)
{
	unsigned char question = (unsigned char)signal_number;
	bool saw_it = false;

	return send(signal_probe->socket, &question, 1, MSG_NOSIGNAL) == 1 &&
	       read(signal_probe->socket, &saw_it, 1) == 1 && saw_it;
}

static void pass_on(const struct signal_probe *signal_probe, pid_t child, const siginfo_t *info)
{
	bool has_it = went_to_group(signal_probe, info->si_signo) && getpgid(child) == getpgrp();

	if (has_it || info->si_pid == child)
		return;
	if (info->si_code == SI_QUEUE)
		sigqueue(child, info->si_signo, info->si_value);
	else
		kill(child, info->si_signo);
}

/* Even if the signal is blocked, or was inherited as ignored. */
static void take_default_action(int signal_number)
{
	sigset_t just_this;

	sigemptyset(&just_this);
	sigaddset(&just_this, signal_number);
	signal(signal_number, SIG_DFL);
	raise(signal_number);
	sigprocmask(SIG_UNBLOCK, &just_this, NULL);
	sigprocmask(SIG_BLOCK, &just_this, NULL);
}

static int follow(const struct signal_probe *signal_probe, pid_t child, const sigset_t *all,
                  const struct sg_supervision *how)
{
	const struct timespec period = {.tv_sec = how->period_s};

	for (;;) {
		siginfo_t info;
		int status;

		if (sigtimedwait(all, &info, how->tick ? &period : NULL) < 0) {
			if (errno == EAGAIN && how->tick)
				how->tick(how->context);
			continue;
		}
		if (info.si_signo != SIGCHLD || info.si_code <= 0)
			pass_on(signal_probe, child, &info);
		if (waitpid(child, &status, WNOHANG | WUNTRACED) != child)
			continue;
		if (!WIFSTOPPED(status))
			return status;

		/*
		 * A shell must see its job stop. SIGSTOP is not copied: whoever sent it to the
		 * command alone will continue the command alone.
		 */
		if (WSTOPSIG(status) != SIGSTOP)
			take_default_action(WSTOPSIG(status));
	}
}

struct sg_parent sg_command_parent;

void sg_execute(char **command)
{
	struct sg_executable executable = {AT_FDCWD, command[0], .is_on_path = true};
	struct sg_child child;
	size_t bytes = sg_command_parent.marker
	                       ? sg_child_plan(&child, &sg_command_parent, &executable, environ)
	                       : 0;

	if (bytes)
		environ = sg_child_environment(&child, sg_or_die(malloc(bytes)));
	execvp(command[0], command);

	int status = errno == ENOENT ? SG_EXIT_NOT_FOUND : SG_EXIT_CANNOT_EXECUTE;

	_exit(SG_EXIT(status, "cannot run %s: %s", command[0], strerror(errno)));
}

int sg_supervise(char **command, const struct sg_supervision *how)
{
	struct sigaction on_child, by_default = {.sa_handler = SIG_DFL};
	pid_t parent = getpid();
	sigset_t all, before;

	sigfillset(&all);
	sigprocmask(SIG_SETMASK, &all, &before);
	sigaction(SIGCHLD, &by_default, &on_child); /* if it is ignored, no status is kept */

	pid_t child = fork();

	if (child < 0)
		return -1;
	if (child == 0) {
		prctl(PR_SET_PDEATHSIG, SIGKILL);
		if (getppid() != parent)
			raise(SIGKILL);
		sigaction(SIGCHLD, &on_child, NULL);
		sigprocmask(SIG_SETMASK, &before, NULL);
		sg_execute(command);
	}

	struct signal_probe signal_probe = start_signal_probe();

	close_all_but(signal_probe.socket, how->kept_fd);

	int status = follow(&signal_probe, child, &all, how);

	if (signal_probe.pid > 0 && kill(signal_probe.pid, SIGKILL) == 0)
		waitpid(signal_probe.pid, NULL, 0);
	return status;
}

void sg_end_like(int status)
{
	if (WIFEXITED(status))
		exit(WEXITSTATUS(status));

	/* Our core would replace the command's. */
	setrlimit(RLIMIT_CORE, &(struct rlimit){0});
	prctl(PR_SET_DUMPABLE, 0);
	take_default_action(WTERMSIG(status));
	exit(128 + WTERMSIG(status)); /* the first process of a pid namespace cannot kill itself */
}
