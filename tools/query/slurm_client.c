#include "query/slurm_client.h"

#include <fcntl.h>
#include <libgen.h>
#include <limits.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#include "util/cli.h"

#define TIMEOUT_S 5

/* A prolog has no PATH. Slurm that was built from source has bin beside etc. */
static char *search_path(void)
{
	char conf[PATH_MAX];

	SG_COPY(conf, sg_env_setting(environ, "SLURM_CONF") ?: "/usr/etc/slurm.conf");
	return sg_text("PATH=%s/../bin:/usr/local/bin:/usr/bin:%s", dirname(conf),
	               sg_env_setting(environ, "PATH") ?: "/bin");
}

static _Noreturn void become(const char *const *argv, int output)
{
	static const char *const kept[] = {"SLURM_CONF", "SLURM_CONF_SERVER", "LD_LIBRARY_PATH"};
	char *env[SG_COUNT(kept) + 3] = {search_path(), "SLURM_TIME_FORMAT=%s"}, **next = env + 2;
	sigset_t none;

	for (size_t i = 0; i < SG_COUNT(kept); i++)
		if (sg_env_setting(environ, kept[i]))
			*next++ = sg_text("%s=%s", kept[i], sg_env_get(environ, kept[i]));
	environ = env;
	sigemptyset(&none);
	sigprocmask(SIG_SETMASK, &none, NULL);
	alarm(TIMEOUT_S);
	if (dup2(output, STDOUT_FILENO) >= 0 && dup2(output, STDERR_FILENO) >= 0)
		execvp(argv[0], (char *const *)argv);
	_exit(SG_EXIT_FAILURE);
}

char *sg_slurm_call(const char *const *argv, int *status)
{
	char *text = NULL;
	size_t size = 0;
	int ends[2];

	*status = -1;
	if (pipe2(ends, O_CLOEXEC) != 0)
		return sg_text("%m");

	pid_t child = fork();

	if (child == 0)
		become(argv, ends[1]);
	close(ends[1]);

	FILE *output = sg_or_die(fdopen(ends[0], "r"));

	if (getdelim(&text, &size, '\0', output) < 0)
		*(char *)sg_or_die(text) = '\0';
	fclose(output);
	if (child > 0)
		waitpid(child, status, 0);
	return text;
}
