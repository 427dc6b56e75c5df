/*
 * A plugin for Slurm that, like pyxis, moves a task into a container before its TaskProlog. The job
 * names the program that builds the container in $CONTAINER_START, and is root inside.
 */
#include <fcntl.h>
#include <sched.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#define EXPORT __attribute__((visibility("default")))
#define S_JOB_ENV 10

#ifndef SLURM_RELEASE
#define SLURM_RELEASE 0
#endif

int spank_getenv(void *spank, const char *name, char *value, int size);
int spank_get_item(void *spank, int item, ...);

EXPORT const char plugin_name[] = "container", plugin_type[] = "spank";
EXPORT const unsigned plugin_version = SLURM_RELEASE, spank_plugin_version = 1;

static int write_file(const char *path, const char *format, unsigned id)
{
	int fd = open(path, O_WRONLY | O_CLOEXEC), written = dprintf(fd, format, id);

	return close(fd) == 0 && written > 0;
}

EXPORT int slurm_spank_task_init(void *spank, int argc, char **argv)
{
	unsigned uid = getuid(), gid = getgid();
	char start[256], **env;
	int status = 1;

	(void)argc, (void)argv;
	if (spank_getenv(spank, "CONTAINER_START", start, sizeof start) != 0)
		return 0;
	prctl(PR_SET_DUMPABLE, 1);
	if (spank_get_item(spank, S_JOB_ENV, &env) != 0 ||
	    unshare(CLONE_NEWUSER | CLONE_NEWNS) != 0 ||
	    !write_file("/proc/self/setgroups", "deny", 0) ||
	    !write_file("/proc/self/uid_map", "0 %u 1", uid) ||
	    !write_file("/proc/self/gid_map", "0 %u 1", gid))
		return -1;

	pid_t child = fork();

	if (child == 0)
		_exit(execle(start, start, NULL, env));
	waitpid(child, &status, 0);
	return status == 0 && chroot("/tmp/container") == 0 && chdir("/") == 0 ? 0 : -1;
}
