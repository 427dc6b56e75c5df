/*
 * Hides other jobs' GPUs and processes in sysfs, as the libraries read it. That holds for every
 * release and every copy, whatever functions and layouts it has.
 */
#include <dirent.h>
#include <fcntl.h>

#include "api/smi/view.h"
#include "core/base/system.h"
#include "core/base/text.h"
#include "core/gpu/discover.h"
#include "hook/loader.h"
#include "job/job.h"
#include "job/view/processes.h"

#define NODES "/sys/class/kfd/kfd/topology/nodes"
#define PROCESSES "/sys/class/kfd/kfd/proc"

/* ---- GPUs ---- */

static int field(const char *properties, const char *key)
{
	char text[16];
	int number;

	return sg_parse_int(sg_search_field(properties, key, text, sizeof text), &number) ? number
	                                                                                  : 0;
}

/*
 * The libraries skip a node whose properties they cannot have, as under a device cgroup. Its other
 * files stay, or they would stop reading a card's links at the first that leads to it.
 */
static bool hides(const char *path)
{
	SG_KEEP_ERRNO;
	const char *rest = path ? sg_skip_prefix(path, NODES "/") : NULL;
	char properties[4096], pci[SG_PCI_SIZE];

	if (!rest || strcmp(rest + strspn(rest, "/0123456789"), "properties") != 0 ||
	    !sg_read_text(NODES, rest, properties, sizeof properties) ||
	    !field(properties, "simd_count"))
		return false;
	sg_pci_format((unsigned)field(properties, "domain"),
	              (unsigned)field(properties, "location_id"), pci);
	return !sg_gpus_identify(sg_slot_gpus_of(&sg_job()->slot, SG_AMD), pci, "");
}

static int (*real_stat)(const char *path, struct stat *status);
static int (*real_xstat)(int layout, const char *path, struct stat *status);

static int not_found(void)
{
	errno = ENOENT;
	return -1;
}

static int on_stat(const char *path, struct stat *status)
{
	return hides(path) ? not_found() : real_stat(path, status);
}

/* What a library calls that was built for a glibc before 2.33, as those in wheels are. */
static int on_xstat(int layout, const char *path, struct stat *status)
{
	return hides(path) ? not_found() : real_xstat(layout, path, status);
}

/* ---- Processes ---- */

static bool lists_processes(DIR *listing)
{
	SG_KEEP_ERRNO;
	struct stat listed, processes;

	return sg_stat_fd(dirfd(listing), &listed) && sg_stat_at(AT_FDCWD, PROCESSES, &processes) &&
	       listed.st_dev == processes.st_dev && listed.st_ino == processes.st_ino;
}

static struct dirent *on_readdir(DIR *listing)
{
	struct dirent *entry;
	int pid;

	while ((entry = readdir(listing)) && sg_parse_int(entry->d_name, &pid) &&
	       lists_processes(listing) && !sg_job_may_have_process((uint32_t)pid))
		continue;
	return entry;
}

/* ---- Imports ---- */

/* On a 64-bit processor, the twin with 64 in its name is the same function. */
static bool is_named(const char *name, const char *function)
{
	const char *rest = sg_skip_prefix(name, function);

	return rest && (!*rest || strcmp(rest, "64") == 0);
}

void *sg_smi_import(const char *name)
{
	if (!sg_job_enforces())
		return NULL;
	if (is_named(name, "stat") && (real_stat = sg_loader_find("stat")))
		return on_stat;
	if (is_named(name, "__xstat") && (real_xstat = sg_loader_find("__xstat")))
		return on_xstat;
	return is_named(name, "readdir") ? on_readdir : NULL;
}
