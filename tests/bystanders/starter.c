/*
 * Changes its environment and starts a command in one of libc's ways:
 *
 *   starter [CHANGE]... WAY PATH [ARGUMENT]...
 *
 * A CHANGE is NAME=VALUE, +NAME=VALUE (a second entry), -NAME, or "clear". With no argument it
 * lists the ways. It exits as the command does.
 */
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>
#include <wordexp.h>

#define MOST_LISTED 4 /* arguments, for the functions that take a list */

static char **command, line[1 << 16];

static int wait_for(pid_t pid)
{
	int status;

	return waitpid(pid, &status, 0) == pid ? status : -1;
}

/* The wrapper must use the environment that it is given, so `environ` is no longer that. */
static char **given(void)
{
	static char *other[] = {"PATH=/usr/bin:/bin", NULL};
	char **env = environ;

	environ = other;
	return env;
}

/* A longer command goes through a shell. */
static char **listed(void)
{
	static char *shell[MOST_LISTED] = {"/bin/sh", "-c", line};

	return command[1] && command[2] && command[3] ? shell : command;
}

static int by_execv(void)
{
	return execv(*command, command);
}

static int by_execve(void)
{
	return execve(*command, command, given());
}

static int by_execvp(void)
{
	return execvp(*command, command);
}

static int by_execvpe(void)
{
	return execvpe(*command, command, given());
}

static int by_execl(void)
{
	char **words = listed();

	return execl(*words, *words, words[1], words[1] ? words[2] : NULL, NULL);
}

static int by_execlp(void)
{
	char **words = listed();

	return execlp(*words, *words, words[1], words[1] ? words[2] : NULL, NULL);
}

static int by_execle(void)
{
	return execle("/bin/sh", "sh", "-c", line, NULL, given());
}

static int by_fexecve(void)
{
	return fexecve(open(*command, O_PATH), command, given());
}

static int by_execveat(void)
{
	int (*found)(int, const char *, char **, char **, int) = dlsym(RTLD_DEFAULT, "execveat");

	return found ? found(open("/", O_PATH), *command + 1, command, given(), 0) : by_execve();
}

static int by_vfork(void)
{
	char **env = given();
	pid_t pid = vfork(); /* NOLINT(*insecureAPI.vfork) */

	if (pid == 0) {
		execve(*command, command, env);
		_exit(127);
	}
	return wait_for(pid);
}

static int by_posix_spawn(void)
{
	pid_t pid;

	return (errno = posix_spawn(&pid, *command, NULL, NULL, command, given())) ? -1
	                                                                           : wait_for(pid);
}

static int by_posix_spawnp(void)
{
	pid_t pid;

	return (errno = posix_spawnp(&pid, *command, NULL, NULL, command, given())) ? -1
	                                                                            : wait_for(pid);
}

static int by_system(void)
{
	return system(line);
}

static int by_popen(void)
{
	FILE *output = popen(line, "r");

	for (int c; output && (c = getc(output)) != EOF;)
		putchar(c);
	return output ? pclose(output) : -1;
}

/* It has no status to give, so the command prints its own, last. */
static int by_wordexp(void)
{
	char words[sizeof line + 32];
	wordexp_t found;

	snprintf(words, sizeof words, "\"$(%s; echo $?)\" ", line);
	if (wordexp(words, &found, WRDE_SHOWERR) != 0)
		return -1;

	char *output = found.we_wordv[0], *last = strrchr(output, '\n');

	last = last ? last + 1 : output;
	printf("%.*s", (int)(last - output), output);
	return atoi(last) << 8;
}

static void *in_thread(void *status)
{
	*(int *)status = by_vfork();
	return NULL;
}

static int by_small_thread(void)
{
	pthread_attr_t attributes;
	pthread_t thread;
	int status = -1;

	pthread_attr_init(&attributes);
	pthread_attr_setstacksize(&attributes, 24 << 10);
	if (pthread_create(&thread, &attributes, in_thread, &status) == 0)
		pthread_join(thread, NULL);
	return status;
}

#define WAY(name)                \
	{                        \
#name, by_##name \
	}
static const struct {
	const char *name;
	int (*start)(void);
} ways[] = {WAY(execv),    WAY(execve), WAY(execvp),      WAY(execvpe),
            WAY(execl),    WAY(execlp), WAY(execle),      WAY(fexecve),
            WAY(execveat), WAY(vfork),  WAY(posix_spawn), WAY(posix_spawnp),
            WAY(system),   WAY(popen),  WAY(wordexp),     WAY(small_thread)};

static void append(char *entry)
{
	size_t count = 0;

	while (environ && environ[count])
		count++;

	char **longer = calloc(count + 2, sizeof *longer);

	for (size_t i = 0; i < count; i++)
		longer[i] = environ[i];
	longer[count] = entry;
	environ = longer;
}

/* False if the word is no change. */
static int change(char *word)
{
	if (strcmp(word, "clear") == 0)
		clearenv();
	else if (*word == '-')
		unsetenv(word + 1);
	else if (*word == '+')
		append(word + 1);
	else if (strchr(word, '='))
		putenv(word);
	else
		return 0;
	return 1;
}

int main(int argc, char **argv)
{
	char **word = argv + 1, *end = line;

	while (*word && change(*word))
		word++;
	command = word + 1;
	for (char **next = command; *word && *next; next++)
		end += sprintf(end, "'%s' ", *next);
	for (size_t i = 0; i < sizeof ways / sizeof *ways; i++) {
		if (argc == 1) {
			puts(ways[i].name);
		} else if (*word && strcmp(*word, ways[i].name) == 0) {
			int status = ways[i].start();

			if (status == -1)
				printf("error %d\n", errno);
			return status == -1 ? 126 : WEXITSTATUS(status);
		}
	}
	return argc != 1;
}
