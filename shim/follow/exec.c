/* The exec family and posix_spawn. A call whose environment is right goes on as it came. */
#include <alloca.h>
#include <fcntl.h>
#include <spawn.h>
#include <stdarg.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "core/base/system.h"
#include "follow/follow.h"
#include "hook/thread.h"

#define MOST_STACK_BYTES 6144 /* a thread may have as little as 16 KiB */

enum way { EXECV, EXECVE, EXECVP, EXECVPE, FEXECVE, EXECVEAT, SPAWN, SPAWNP };

struct exec_call {
	enum way way;
	int fd;
	const char *path;
	char *const *arguments;
	int flags;
	pid_t *pid;
	const posix_spawn_file_actions_t *actions;
	const posix_spawnattr_t *attributes;
};

/* musl and glibc before 2.34 lack it, but a program that looks for it finds ours. */
/* NOLINTNEXTLINE(*-redundant-declaration) */
int execveat(int fd, const char *path, char *const argv[], char *const envp[], int flags);

static int pass_on(const struct exec_call *call, char *const *env)
{
	switch (call->way) {
	case EXECV:
		if (env == environ)
			return SG_NEXT(execv)(call->path, call->arguments);
		/* fall through */
	case EXECVE:
		return SG_NEXT(execve)(call->path, call->arguments, env);
	case EXECVP:
		if (env == environ)
			return SG_NEXT(execvp)(call->path, call->arguments);
		/* fall through */
	case EXECVPE:
		return SG_NEXT(execvpe)(call->path, call->arguments, env);
	case FEXECVE:
		return SG_NEXT(fexecve)(call->fd, call->arguments, env);
	case EXECVEAT:
		if (!SG_NEXT(execveat))
			return (int)syscall(SYS_execveat, call->fd, call->path, call->arguments,
			                    env, call->flags);
		return SG_NEXT(execveat)(call->fd, call->path, call->arguments, env, call->flags);
	default:
		return (call->way == SPAWN ? SG_NEXT(posix_spawn) : SG_NEXT(posix_spawnp))(
			call->pid, call->path, call->actions, call->attributes, call->arguments,
			env);
	}
}

/* What is mapped after vfork stays in the parent. So a thread frees it when it next comes here. */
static SG_THREAD_LOCAL struct {
	void *at;
	size_t bytes;
} mapped;

static void unmap(void)
{
	SG_KEEP_ERRNO;

	if (mapped.at)
		munmap(mapped.at, mapped.bytes);
	mapped.at = NULL;
}

static int pass_on_mapped(const struct exec_call *call, const struct sg_child *child, size_t bytes)
{
	void *room = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	if (room == MAP_FAILED)
		return call->way >= SPAWN ? errno : -1;

	char **env = sg_child_environment(child, room);

	unmap();
	mapped.at = room;
	mapped.bytes = bytes;

	int result = pass_on(call, env);

	unmap();
	return result;
}

static int start(struct exec_call call, char *const *env)
{
	struct sg_executable executable = {
		call.way == FEXECVE || call.way == EXECVEAT ? call.fd : AT_FDCWD, call.path,
		call.way == EXECVP || call.way == EXECVPE || call.way == SPAWNP};
	struct sg_child child;
	size_t bytes = sg_follow_plan(&child, &executable, env);

	if (bytes > MOST_STACK_BYTES)
		return pass_on_mapped(&call, &child, bytes);
	return pass_on(&call, bytes ? sg_child_environment(&child, alloca(bytes)) : env);
}

/* The list ends with NULL. For execle, the environment follows that. */
static int start_with_list(enum way way, const char *path, const char *first, va_list rest)
{
	size_t count = 1;
	va_list counted;

	va_copy(counted, rest);
	for (const char *next = first; next; next = va_arg(counted, char *))
		count++;
	va_end(counted);

	char *arguments[count];

	arguments[0] = (char *)first;
	for (size_t i = 1; i < count; i++)
		arguments[i] = va_arg(rest, char *);
	return start((struct exec_call){way, .path = path, .arguments = arguments},
	             way == EXECVE ? va_arg(rest, char *const *) : environ);
}

#define DEFINE_WITH_LIST(name, way)                                  \
	SG_EXPORTED int name(const char *path, const char *arg, ...) \
	{                                                            \
		va_list rest;                                        \
                                                                     \
		va_start(rest, arg);                                 \
		int result = start_with_list(way, path, arg, rest);  \
		va_end(rest);                                        \
		return result;                                       \
	}

DEFINE_WITH_LIST(execl, EXECV)
DEFINE_WITH_LIST(execle, EXECVE)
DEFINE_WITH_LIST(execlp, EXECVP)

SG_EXPORTED int execv(const char *path, char *const argv[])
{
	return start((struct exec_call){EXECV, .path = path, .arguments = argv}, environ);
}

SG_EXPORTED int execve(const char *path, char *const argv[], char *const envp[])
{
	return start((struct exec_call){EXECVE, .path = path, .arguments = argv}, envp);
}

SG_EXPORTED int execvp(const char *file, char *const argv[])
{
	return start((struct exec_call){EXECVP, .path = file, .arguments = argv}, environ);
}

SG_EXPORTED int execvpe(const char *file, char *const argv[], char *const envp[])
{
	return start((struct exec_call){EXECVPE, .path = file, .arguments = argv}, envp);
}

SG_EXPORTED int fexecve(int fd, char *const argv[], char *const envp[])
{
	return start((struct exec_call){FEXECVE, fd, "", .arguments = argv}, envp);
}

SG_EXPORTED int execveat(int fd, const char *path, char *const argv[], char *const envp[],
                         int flags)
{
	return start((struct exec_call){EXECVEAT, fd, path, argv, .flags = flags}, envp);
}

#define DEFINE_SPAWN(name, way)                                                                    \
	SG_EXPORTED int name(                                                                      \
		pid_t *pid, const char *path, const posix_spawn_file_actions_t *actions,           \
		const posix_spawnattr_t *attributes, char *const argv[], char *const envp[])       \
	{                                                                                          \
		return start((struct exec_call){way, -1, path, argv, 0, pid, actions, attributes}, \
		             envp);                                                                \
	}

DEFINE_SPAWN(posix_spawn, SPAWN)
DEFINE_SPAWN(posix_spawnp, SPAWNP)
