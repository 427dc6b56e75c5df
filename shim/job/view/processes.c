#include "job/view/processes.h"

#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "core/base/system.h"
#include "core/base/text.h"
#include "core/gpu/discover.h"
#include "job/job.h"
#include "job/recorder.h"

#define HOSTS_PID_NAMESPACE "pid:[4026531836]" /* the kernel's PROC_PID_INIT_INO */

/* NULL if the job has no ledger. */
static const struct sg_membership *own_membership(void)
{
	int count = sg_job()->ledger_count;

	sg_recorder_open();
	sg_recorder_check(sg_monotonic_ns());
	return count && sg_recorder_membership(count - 1)->ledger
	               ? sg_recorder_membership(count - 1)
	               : NULL;
}

/* For the caller to free. NULL for another user's process, and for one that forbids tracing. */
static char *read_proc(uint32_t pid, const char *name, size_t *size)
{
	char path[32];

	SG_FORMAT(path, "/proc/%u/%s", pid, name);
	return sg_read_file(path, size);
}

/* The first number of a line in the process's status; 0 if that cannot be read. */
static uint32_t status_of(uint32_t pid, const char *key)
{
	SG_AUTO_FREE char *status = read_proc(pid, "status", NULL);
	char value[16];
	uint64_t number;

	return status && sg_scan_number(sg_search_field(status, key, value, sizeof value), &number)
	               ? (uint32_t)number
	               : 0;
}

/* Each step of a job has one. It made the marker itself, so /proc does not show that it has it. */
static bool is_first_process(uint32_t pid, const struct sg_membership *member)
{
	for (int i = 0; member && i < SG_LEDGER_FIRST_PROCESSES; i++) {
		const struct sg_process *first = &member->ledger->first_processes[i];

		if (first->pid == pid && sg_process_is_alive(first))
			return true;
	}
	return pid == (uint32_t)sg_job()->first_pid;
}

/* Jobs may have the same name, so the ledger decides where there is one. */
static bool is_jobs_marker(const char *marker)
{
	const struct sg_marker *job = sg_job();

	if (!job->ledger_count)
		return sg_marker_field_equals(sg_marker_field(marker, "job"), job->job);
	while ((marker = sg_marker_field(marker, "ledger")))
		if (sg_marker_field_equals(marker, job->ledgers[job->ledger_count - 1]))
			return true;
	return false;
}

static bool has_jobs_marker(uint32_t pid)
{
	size_t size = 0;
	SG_AUTO_FREE char *variables = read_proc(pid, "environ", &size);

	for (size_t at = 0; variables && at < size; at += strlen(variables + at) + 1) {
		const char *marker = sg_skip_prefix(variables + at, SG_MARKER_VARIABLE "=");

		if (marker)
			return is_jobs_marker(marker);
	}
	return false;
}

/*
 * A process that uses a GPU through the shim maps the ledger of each job that it is in. Any other
 * is known by its environment, unless it has overwritten that, or else by an ancestor.
 */
static bool is_in_job(uint32_t pid)
{
	const struct sg_membership *member = own_membership();

	for (; pid; pid = status_of(pid, "PPid:")) {
		if (is_first_process(pid, member) || has_jobs_marker(pid))
			return true;

		SG_AUTO_FREE char *maps = member ? read_proc(pid, "maps", NULL) : NULL;

		if (maps && strstr(maps, member->identity.name))
			return true;

		/* Another job's ancestors may show our marker, if our job submitted it. */
		if (maps && strstr(maps, SG_LEDGER_SUFFIX "\n"))
			return false;
	}
	return false;
}

/* A process that forbids tracing, or is in another container, shows no more than this. */
static bool is_unreadable_peer(uint32_t pid)
{
	SG_AUTO_FREE char *variables = read_proc(pid, "environ", NULL);
	SG_AUTO_FREE char *groups = variables ? NULL : read_proc(pid, "cgroup", NULL);
	SG_AUTO_FREE char *own_groups = groups ? sg_read_file("/proc/self/cgroup", NULL) : NULL;

	return own_groups && strcmp(groups, own_groups) == 0 && status_of(pid, "Uid:") == getuid();
}

/* In a pid namespace, a driver may give the host's pid, which here names any process or none. */
static bool is_what_the_driver_means(uint32_t pid)
{
	char name[32] = "";

	if (readlink("/proc/self/ns/pid", name, sizeof name - 1) > 0 &&
	    strcmp(name, HOSTS_PID_NAMESPACE) == 0)
		return true;

	SG_AUTO_FREE char *maps = read_proc(pid, "maps", NULL);

	SG_EACH_VENDOR(vendor)
		if (maps && strstr(maps, sg_vendor(vendor)->shared_files[0]))
			return true;
	return false;
}

bool sg_job_may_have_process(uint32_t pid)
{
	SG_KEEP_ERRNO;

	return is_in_job(pid) || is_unreadable_peer(pid) || !is_what_the_driver_means(pid);
}

bool sg_job_may_have_had_process(uint32_t pid)
{
	SG_KEEP_ERRNO;

	/*
	 * getsid also finds a process that /proc hides. It is asked last, as one may end meanwhile.
	 */
	return sg_job_may_have_process(pid) || syscall(SYS_getsid, pid) < 0;
}

bool sg_job_may_have_started(uint64_t start_ns)
{
	const struct sg_membership *member = own_membership();

	return !member || start_ns >= member->identity.start_ns;
}
