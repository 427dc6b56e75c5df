/* A child makes and removes the directory: a signal handler could not, and no handler sees SIGKILL.
 */
#include "package/scratch.h"

#include <ftw.h>
#include <limits.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "util/cli.h"

static const int endings[] = {SIGHUP, SIGINT, SIGQUIT, SIGPIPE, SIGTERM};

struct scratch_place {
	int failure; /* an errno, or 0 */
	char path[PATH_MAX];
};

static struct {
	struct scratch_place place;
	pid_t owner, cleaner;
	int socket;
} scratch;

static int remove_entry(const char *path, const struct stat *status __attribute__((unused)),
                        int type __attribute__((unused)), struct FTW *place __attribute__((unused)))
{
	remove(path);
	return 0;
}

/* It leaves the process group first, so that a signal to the whole group spares it. */
static _Noreturn void keep_directory(int socket)
{
	struct scratch_place *place = &scratch.place;
	char byte;

	setsid();
	place->failure = mkdtemp(place->path) ? 0 : errno;
	send(socket, place, sizeof *place, MSG_NOSIGNAL);
	while (read(socket, &byte, 1) < 0 && errno == EINTR)
		continue;
	if (!place->failure)
		nftw(place->path, remove_entry, 16, FTW_DEPTH | FTW_PHYS);
	_exit(0);
}

/* The children that ask the GPU runtimes inherit the handler, and must leave the directory. */
void sg_scratch_remove(void)
{
	if (scratch.owner != getpid())
		return;
	shutdown(scratch.socket, SHUT_WR);
	while (waitpid(scratch.cleaner, NULL, 0) < 0 && errno == EINTR)
		continue;
	scratch.owner = 0;
	close(scratch.socket);
}

static void on_ending(int number)
{
	sg_scratch_remove();
	raise(number);
}

static bool start_cleaner(void)
{
	int ends[2];

	if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0)
		return false;
	scratch.cleaner = fork();
	if (scratch.cleaner == 0) {
		close(ends[0]);
		keep_directory(ends[1]);
	}
	sg_close_at(&ends[1]);
	if (scratch.cleaner < 0) {
		sg_close_at(&ends[0]);
		return false;
	}
	scratch.socket = ends[0];
	scratch.owner = getpid();
	if (recv(ends[0], &scratch.place, sizeof scratch.place, MSG_WAITALL) !=
	    sizeof scratch.place)
		scratch.place.failure = EIO;
	errno = scratch.place.failure;
	return !errno;
}

/* Handles the signals that are not ignored, and blocks all until `before` is put back. */
static void catch_endings(sigset_t *before)
{
	struct sigaction action = {.sa_handler = on_ending, .sa_flags = SA_RESETHAND}, old;

	for (size_t i = 0; i < SG_COUNT(endings); i++)
		sigaddset(&action.sa_mask, endings[i]);
	sigprocmask(SIG_BLOCK, &action.sa_mask, before);
	for (size_t i = 0; i < SG_COUNT(endings); i++)
		if (sigaction(endings[i], NULL, &old) == 0 && old.sa_handler != SIG_IGN)
			sigaction(endings[i], &action, NULL);
}

const char *sg_scratch_make(struct sg_error *error)
{
	const char *parent = sg_env_setting(environ, "TMPDIR") ?: "/tmp";
	SG_AUTO_FREE char *real = realpath(parent, NULL);
	sigset_t before;

	catch_endings(&before);

	bool is_made = real && SG_FORMAT(scratch.place.path, "%s/slotgpu-wheel.XXXXXX", real) &&
	               start_cleaner();

	if (!is_made)
		sg_error_set(error, "cannot unpack it in %s: %s; set TMPDIR to another directory",
		             parent, strerror(errno));
	sigprocmask(SIG_SETMASK, &before, NULL);
	return is_made ? scratch.place.path : NULL;
}
