#include "records/state_scan.h"

#include <dirent.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/fsuid.h>
#include <unistd.h>

#include "core/base/text.h"
#include "core/state/state.h"
#include "core/state/status_file.h"
#include "util/cli.h"

uint64_t sg_scan_key(const struct sg_ledger_copy *copy)
{
	return sg_key_of(copy->owner, copy->ledger->identity.run);
}

bool sg_scan_is_lost(const char *ledger_path, uint64_t key)
{
	struct sg_ledger_copy copy;
	struct sg_error unused;

	if (!sg_ledger_read(ledger_path, &copy, &unused))
		return errno == ENOENT || errno == ENOTDIR || errno == EINVAL;

	bool is_another = sg_scan_key(&copy) != key;

	free(copy.ledger);
	return is_another;
}

static void visit_other(struct sg_scan *scan, const char *path, bool is_damaged_ledger)
{
	if (scan->visit_other)
		scan->visit_other(scan->context, path, is_damaged_ledger);
}

static void read_ledger(struct sg_scan *scan, const char *path)
{
	struct sg_ledger_copy copy;
	struct sg_error error;

	if (sg_ledger_read(path, &copy, &error)) {
		if (sg_key_set_add(&scan->seen, sg_scan_key(&copy)))
			scan->visit(scan->context, path, &copy, false);
		free(copy.ledger);
	} else if (errno == EACCES) {
		scan->unreadable++;
	} else if (errno != ENOENT) {
		bool is_damaged = errno == EINVAL;

		if (!scan->is_quiet)
			sg_complain("skipping %s: %s", path, error.text);
		visit_other(scan, path, is_damaged);
	}
}

/* The status file stands in for a ledger that is another user's, or that is lost. */
static void take_status_file(struct sg_scan *scan, const char *path, struct sg_ledger_copy *copy)
{
	bool is_ours = geteuid() == 0 || copy->owner == geteuid();
	uint64_t key = sg_scan_key(copy);
	char ledger_path[PATH_MAX];

	if (sg_key_set_has(&scan->seen, key) || (!is_ours && !scan->with_status_files))
		return;
	SG_FORMAT(ledger_path, "%.*s%s", (int)(sg_last_name(path) - path), path,
	          copy->ledger->identity.name);
	if (is_ours && !sg_scan_is_lost(ledger_path, key))
		return;
	if (is_ours) {
		copy->ledger->is_degraded = true;
		sg_ledger_note(copy->ledger, SG_NO_LEDGER_MESSAGE);
	}
	sg_key_set_add(&scan->seen, key);
	scan->visit(scan->context, path, copy, true);
}

static bool has_suffix(const char *name, const char *suffix)
{
	return strcmp(strrchr(name, '.') ?: "", suffix) == 0;
}

static void read_other(struct sg_scan *scan, const char *path)
{
	struct sg_ledger_copy copy;

	if (has_suffix(path, SG_STATUS_FILE_SUFFIX) && sg_status_file_read(path, &copy)) {
		take_status_file(scan, path, &copy);
		free(copy.ledger);
	} else {
		visit_other(scan, path, false);
	}
}

static void read_entries(struct sg_scan *scan, DIR *listing, const char *directory, bool ledgers)
{
	char path[PATH_MAX];

	rewinddir(listing);
	for (const struct dirent *entry; (entry = readdir(listing));)
		if (has_suffix(entry->d_name, SG_LEDGER_SUFFIX) == ledgers &&
		    SG_FORMAT(path, "%s/%s", directory, entry->d_name))
			(ledgers ? read_ledger : read_other)(scan, path);
}

static void read_directory(struct sg_scan *scan, const char *directory, bool must_open)
{
	DIR *listing = opendir(directory);

	if (listing) {
		read_entries(scan, listing, directory, true);
		read_entries(scan, listing, directory, false);
		closedir(listing);
	} else if (must_open && errno != ENOENT) {
		scan->has_failed = true;
		if (!scan->is_quiet)
			sg_complain("cannot read %s: %m", directory);
	}
}

/*
 * Root reads a user's directory with only that user's rights, so that no link in it or in its place
 * can make root change or remove anything else.
 */
static void read_users_directories(struct sg_scan *scan, const char *parent, const char *prefix,
                                   const char *suffix)
{
	DIR *listing = opendir(parent);
	char directory[PATH_MAX];
	struct stat status;
	uint64_t uid;

	for (const struct dirent *entry; listing && (entry = readdir(listing));) {
		const char *number = sg_skip_prefix(entry->d_name, prefix);
		const char *rest = number ? sg_scan_number(number, &uid) : NULL;

		if (!rest || *rest ||
		    !SG_FORMAT(directory, "%s/%s%s", parent, entry->d_name, suffix) ||
		    lstat(directory, &status) != 0 || !S_ISDIR(status.st_mode) ||
		    status.st_uid != uid || uid == 0)
			continue;
		scan->acting_as = status.st_uid;
		setfsuid(scan->acting_as);
		if ((uid_t)setfsuid(scan->acting_as) == scan->acting_as)
			read_directory(scan, directory, false);
		setfsuid(scan->acting_as = geteuid());
	}
	if (listing)
		closedir(listing);
}

/* Users can find their jobs again only in the node's usual history. */
static bool takes_users_directories(void)
{
	return geteuid() == 0 && !sg_env_setting(environ, "SLOTGPU_STATE_DIR") &&
	       !sg_env_setting(environ, "SLOTGPU_HISTORY");
}

void sg_scan_state(struct sg_scan *scan)
{
	struct sg_process_list processes = {.is_lenient =
	                                            scan->with_status_files && geteuid() != 0};
	struct sg_key_set directories = {0};
	char directory[PATH_MAX];
	struct stat status;

	sg_process_cache = &processes;
	scan->acting_as = geteuid();
	for (enum sg_state_place place = scan->skips_node ? SG_STATE_RUNTIME : SG_STATE_NODE;
	     place < SG_STATE_PLACE_COUNT; place++)
		if (sg_state_path(place, environ, directory) &&
		    (sg_state_is_shared(place) || sg_state_is_own(directory)) &&
		    (stat(directory, &status) != 0 ||
		     sg_key_set_add(&directories, sg_key_of(status.st_dev, status.st_ino))))
			read_directory(scan, directory, place == SG_STATE_NODE);
	if (takes_users_directories()) {
		read_users_directories(scan, "/run/user", "", "/slotgpu");
		read_users_directories(scan, sg_env_setting(environ, "TMPDIR") ?: "/tmp",
		                       "slotgpu-", "");
	}
	sg_process_cache = NULL;
	free(processes.at);
	sg_key_set_free(&directories);
}
