/*
 * system, popen and wordexp, which start a shell with `environ` through calls inside libc. None is
 * used after vfork, so these may allocate and lock.
 */
#include <fcntl.h>
#include <paths.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>
#include <wordexp.h>

#include "core/base/system.h"
#include "core/base/text.h"
#include "follow/follow.h"
#include "hook/thread.h"

static struct sg_mutex lock = SG_MUTEX(NULL);

static size_t plan_shell(struct sg_child *child)
{
	return sg_follow_plan(child, &(struct sg_executable){AT_FDCWD, .path = _PATH_BSHELL},
	                      environ);
}

/* ---- popen and wordexp: libc's own run, while `environ` is the child's ---- */

/* Under the lock. False if memory ran out. */
static bool swap_environment(char ***swapped)
{
	/* Another thread's getenv may still be reading the last one. */
	static void *rooms[2];
	struct sg_child child;
	size_t bytes = plan_shell(&child);

	*swapped = NULL;
	if (!bytes)
		return true;
	free(rooms[0]);
	rooms[0] = rooms[1];
	if (!(rooms[1] = malloc(bytes)))
		return false;
	environ = *swapped = sg_child_environment(&child, rooms[1]);
	return true;
}

SG_EXPORTED FILE *popen(const char *command, const char *modes)
{
	if (!sg_follow_is_on())
		return SG_NEXT(popen)(command, modes);

	SG_LOCKED(&lock);
	char **own = environ, **swapped;
	int state;

	pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &state);

	FILE *stream = swap_environment(&swapped) ? SG_NEXT(popen)(command, modes) : NULL;

	if (swapped && environ == swapped)
		environ = own;
	pthread_setcancelstate(state, &state);
	return stream;
}

SG_EXPORTED int wordexp(const char *words, wordexp_t *pwordexp, int flags)
{
	if (!sg_follow_is_on() || flags & WRDE_NOCMD ||
	    !(strchr(words, '`') || strstr(words, "$(")))
		return SG_NEXT(wordexp)(words, pwordexp, flags);

	SG_LOCKED(&lock);
	char **own = environ, **swapped;
	int state;

	pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &state);

	int result = swap_environment(&swapped) ? SG_NEXT(wordexp)(words, pwordexp, flags)
	                                        : WRDE_NOSPACE;

	if (swapped && environ == swapped)
		environ = own;
	pthread_setcancelstate(state, &state);
	return result;
}

/* ---- system: it lasts too long for that, so it is done here, as POSIX describes it ---- */

static const int terminal_signals[] = {SIGINT, SIGQUIT};
static struct sigaction own_actions[SG_COUNT(terminal_signals)];
static int waiting_threads;

/* Adds to `defaults` those that the program itself does not ignore. */
static void ignore_terminal(sigset_t *defaults)
{
	SG_LOCKED(&lock);

	for (size_t i = 0; i < SG_COUNT(terminal_signals); i++) {
		if (!waiting_threads)
			sigaction(terminal_signals[i], &(struct sigaction){.sa_handler = SIG_IGN},
			          &own_actions[i]);
		if (own_actions[i].sa_handler != SIG_IGN)
			sigaddset(defaults, terminal_signals[i]);
	}
	waiting_threads++;
}

static void heed_terminal(void)
{
	SG_LOCKED(&lock);

	waiting_threads--;
	for (size_t i = 0; i < SG_COUNT(terminal_signals) && !waiting_threads; i++)
		sigaction(terminal_signals[i], &own_actions[i], NULL);
}

static int run_shell(const char *command, const sigset_t *mask, const sigset_t *defaults)
{
	char *arguments[] = {"sh", "-c", (char *)command, NULL};
	posix_spawnattr_t attributes;
	int status = W_EXITCODE(127, 0);
	pid_t pid;

	posix_spawnattr_init(&attributes);
	posix_spawnattr_setsigmask(&attributes, mask);
	posix_spawnattr_setsigdefault(&attributes, defaults);
	posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF);

	int error = posix_spawn(&pid, _PATH_BSHELL, NULL, &attributes, arguments, environ);

	posix_spawnattr_destroy(&attributes);
	if (error)
		errno = error;
	else if (TEMP_FAILURE_RETRY(waitpid(pid, &status, 0)) != pid)
		status = -1;
	return status;
}

/* While another thread's popen has swapped it, `environ` only looks right. */
static bool needs_own_system(void)
{
	SG_LOCKED(&lock);
	struct sg_child child;
	size_t bytes = plan_shell(&child);
	SG_AUTO_FREE void *room = bytes ? malloc(bytes) : NULL;

	return bytes && (!room || sg_child_environment(&child, room) != environ);
}

SG_EXPORTED int system(const char *command)
{
	if (!command || !sg_follow_is_on() || !needs_own_system())
		return SG_NEXT(system)(command);

	sigset_t blocked, mask, defaults;
	int state;

	pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &state);
	sigemptyset(&defaults);
	sigemptyset(&blocked);
	sigaddset(&blocked, SIGCHLD);
	ignore_terminal(&defaults);
	sigprocmask(SIG_BLOCK, &blocked, &mask);

	int status = run_shell(command, &mask, &defaults);

	heed_terminal();
	sigprocmask(SIG_SETMASK, &mask, NULL);
	pthread_setcancelstate(state, &state);
	return status;
}
