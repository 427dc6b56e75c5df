#include "runtime_query.h"

#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "core/base/system.h"
#include "core/base/text.h"
#include "core/setup/marker.h"
#include "enumerate.h"
#include "util/array.h"
#include "util/cli.h"
#include "util/preload.h"

#define DEFAULT_TIMEOUT_S 20 /* eight cards without persistence mode take about half of it */
#define MOST_DEVICES 4096

#define ADDRESS(constant, name) &sg_##name##_runtime,
const struct sg_runtime *const sg_runtimes[SG_API_COUNT] = {SG_APIS(ADDRESS)};

enum sg_api sg_vendor_api(enum sg_vendor vendor)
{
	SG_EACH_API(api)
		if (sg_runtimes[api]->vendor == vendor)
			return api;
	return SG_API_OPENCL;
}

struct child {
	pid_t pid;
	int printed; /* its standard output and error */
};

/* ---- Children ---- */

void sg_runtime_query_serve(const char *argument)
{
	int number;

	if (!sg_parse_int(argument, &number) || number / SG_API_COUNT <= STDERR_FILENO)
		exit(SG_EXIT(SG_EXIT_USAGE, "--probe is for slotgpu's own use"));
	sg_runtime_enumerate(sg_runtimes[number % SG_API_COUNT], number / SG_API_COUNT);
}

/* Keeps the words before the subcommand: they are the loader's, if that was run by hand. */
static void run_again(char *option)
{
	char *words[16] = {0};
	size_t size = 0, count = 0;
	char *line = sg_read_file("/proc/self/cmdline", &size);

	for (size_t at = 0; line && at < size && count < SG_COUNT(words) - 3;
	     at += strlen(line + at) + 1) {
		if (count && strcmp(line + at, "doctor") == 0)
			break;
		words[count++] = line + at;
	}
	words[count++] = "doctor";
	words[count] = option;
	execv("/proc/self/exe", words);
	free(line);
}

/* Without its marker, the shim leaves the command alone. */
static _Noreturn void run_outside_job(char *option)
{
	char program[PATH_MAX];
	struct sg_error unused;

	unsetenv(SG_MARKER_VARIABLE);
	if (sg_find_installed("slotgpu-main", program, &unused))
		execl(program, program, "doctor", option, NULL);
	_exit(SG_EXIT(1, "cannot run slotgpu-main"));
}

static _Noreturn void be_child(enum sg_api api, const struct sg_runtime_query_setting *setting,
                               int output, int printed)
{
	char option[32];

	output = fcntl(output, F_DUPFD, STDERR_FILENO + 1);
	dup2(printed, STDOUT_FILENO);
	dup2(printed, STDERR_FILENO);
	dup2(open("/dev/null", O_RDONLY), STDIN_FILENO);
	prctl(PR_SET_PDEATHSIG, SIGKILL);
	setrlimit(RLIMIT_CORE, &(struct rlimit){0});
	if (setting->env)
		environ = setting->env;
	for (int i = 0; i < SG_VARIABLE_COUNT && !setting->keeps_variables; i++)
		unsetenv(sg_variable_names[i]);
	SG_FORMAT(option, "--probe=%d", output * SG_API_COUNT + (int)api);
	if (setting->is_for_node && getenv(SG_MARKER_VARIABLE))
		run_outside_job(option);
	if (!setting->env)
		sg_runtime_enumerate(sg_runtimes[api], output);
	sg_preload_add(setting->shim);
	run_again(option);
	_exit(SG_EXIT(1, "cannot run /proc/self/exe: %m"));
}

/* What a child prints beyond a pipe's room is dropped, so nobody need read it meanwhile. */
static struct child start_child(enum sg_api api, const struct sg_runtime_query_setting *setting,
                                int *input)
{
	int ends[2] = {-1, -1}, printed[2] = {-1, -1};
	bool has_pipes = pipe2(ends, O_CLOEXEC) == 0 && pipe2(printed, O_CLOEXEC | O_NONBLOCK) == 0;
	struct child child = {has_pipes ? fork() : -1, printed[0]};

	if (child.pid == 0)
		be_child(api, setting, ends[1], printed[1]);
	sg_close_at(&ends[1]);
	sg_close_at(&printed[1]);
	if (child.pid > 0) {
		*input = ends[0];
		return child;
	}
	sg_complain("cannot start a process to ask %s: %m", sg_runtimes[api]->title);
	sg_close_at(&ends[0]);
	sg_close_at(&printed[0]);
	return child;
}

/* Returns whether more may come. */
static bool receive(struct sg_runtime_query *query, enum sg_api api, int input)
{
	struct sg_query_message message;

	if (read(input, &message, sizeof message) != sizeof message)
		return false;
	if (message.is_status) {
		query->statuses[api] = message.status;
		query->has_answered[api] = message.status.end == SG_ANSWERED;
		return !query->has_answered[api];
	}
	if (query->count == MOST_DEVICES)
		return false;
	SG_APPEND(query, message.found);
	return true;
}

static void gather(struct sg_runtime_query *query, struct pollfd *inputs, int timeout_s)
{
	uint64_t deadline_ns = sg_monotonic_ns() + (uint64_t)timeout_s * SG_SECOND;

	for (uint64_t now_ns; (now_ns = sg_monotonic_ns()) < deadline_ns;) {
		uint64_t wait_ms = (deadline_ns - now_ns) / SG_MS + 1;
		bool is_waiting = false;

		SG_EACH_API(api)
			is_waiting |= inputs[api].fd >= 0;
		if (!is_waiting)
			return;
		if (poll(inputs, SG_API_COUNT, wait_ms > 1000 ? 1000 : (int)wait_ms) <= 0)
			continue;
		SG_EACH_API(api) {
			if (inputs[api].revents && !receive(query, api, inputs[api].fd)) {
				close(inputs[api].fd);
				inputs[api].fd = -1;
			}
		}
	}
}

/* A child that is stuck inside the driver may never die, so it is not waited for long. */
static int reap(pid_t child)
{
	int status = 0;

	kill(child, SIGKILL);
	for (int ms = 0; ms < 500 && waitpid(child, &status, WNOHANG) == 0; ms++)
		usleep(1000);
	return status;
}

static void finish_child(struct sg_query_status *status, struct child child, int input)
{
	int wait_status = reap(child.pid);
	ssize_t length = read(child.printed, status->output, sizeof status->output - 1);

	status->output[length > 0 ? length : 0] = '\0';
	close(child.printed);
	sg_close_at(&input);
	if (status->end == SG_ANSWERED)
		return;
	status->end = input >= 0 ? SG_HUNG : WIFSIGNALED(wait_status) ? SG_CRASHED : SG_QUIT;
	status->signal = status->end == SG_CRASHED ? WTERMSIG(wait_status) : 0;
}

/* ---- Queries ---- */

static int timeout_seconds(void)
{
	static int seconds = SG_UNKNOWN;
	const char *setting = sg_env_setting(environ, "SLOTGPU_PROBE_TIMEOUT");

	if (seconds != SG_UNKNOWN)
		return seconds;
	seconds = DEFAULT_TIMEOUT_S;
	if (setting && !sg_parse_int(setting, &seconds))
		sg_complain("SLOTGPU_PROBE_TIMEOUT=%s is not a whole number of seconds; using %d",
		            setting, seconds);
	return seconds;
}

void sg_runtime_query_run_in(struct sg_runtime_query *query,
                             const struct sg_runtime_query_setting *setting)
{
	struct pollfd inputs[SG_API_COUNT];
	struct child children[SG_API_COUNT] = {0};

	fflush(NULL);
	SG_EACH_API(api) {
		inputs[api] = (struct pollfd){.fd = -1, .events = POLLIN};
		if (setting->apis & 1u << api)
			children[api] = start_child(api, setting, &inputs[api].fd);
	}
	gather(query, inputs, timeout_seconds());
	SG_EACH_API(api)
		if (children[api].pid > 0)
			finish_child(&query->statuses[api], children[api], inputs[api].fd);
}

bool sg_query_has_died(const struct sg_query_status *status, enum sg_api api, struct sg_error *how)
{
	const char *title = sg_runtimes[api]->title;

	if (status->end == SG_HUNG)
		sg_error_set(how, "%s did not answer within %d s; its driver may be hung", title,
		             timeout_seconds());
	else if (status->end == SG_CRASHED)
		sg_error_set(how, "%s crashed while listing its devices (%s)", title,
		             strsignal(status->signal));
	else if (status->end == SG_QUIT)
		sg_error_set(how, "%s quit while listing its devices", title);
	return status->end != SG_NOT_ASKED && status->end != SG_ANSWERED;
}

static bool is_worth_asking(enum sg_api api, const struct sg_gpus *node)
{
	enum sg_vendor vendor = sg_runtimes[api]->vendor;

	return vendor == SG_OPENCL || sg_gpus_have_vendor(node, vendor);
}

static void run_and_warn(struct sg_runtime_query *query, unsigned apis, const struct sg_gpus *node,
                         bool is_for_node)
{
	struct sg_runtime_query_setting setting = {.is_for_node = is_for_node};
	struct sg_error how;

	SG_EACH_API(api)
		if (is_worth_asking(api, node))
			setting.apis |= apis & 1u << api;
	sg_runtime_query_run_in(query, &setting);
	SG_EACH_API(api)
		if (setting.apis & 1u << api && sg_query_has_died(&query->statuses[api], api, &how))
			sg_complain("%s", how.text);
}

void sg_runtime_query_run(struct sg_runtime_query *query, unsigned apis, const struct sg_gpus *node)
{
	run_and_warn(query, apis, node, false);
}

void sg_runtime_query_run_for_node(struct sg_runtime_query *query, unsigned apis,
                                   const struct sg_gpus *node)
{
	run_and_warn(query, apis, node, true);
}

void sg_runtime_query_free(struct sg_runtime_query *query)
{
	free(query->at);
	*query = (struct sg_runtime_query){0};
}
