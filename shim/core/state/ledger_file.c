#include "core/state/ledger_file.h"

#include <errno.h>
#include <fcntl.h>
#include <stddef.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

#include "core/base/system.h"
#include "core/base/text.h"
#include "core/state/state.h"

#define SPARE_DESCRIPTORS_FROM 512
#define TRIES_TO_SHARE 200

int sg_ledger_open(const char *path, int access_mode, struct stat *status)
{
	int fd = open(path, access_mode | SG_SHARED_FILE_FLAGS);

	if (fd < 0 ? errno != ELOOP && errno != ENXIO && errno != EISDIR
	           : sg_stat_fd(fd, status) && S_ISREG(status->st_mode) && status->st_size > 0)
		return fd;
	sg_close_at(&fd);
	errno = EINVAL;
	return -1;
}

const char *sg_ledger_open_failure(void)
{
	return errno == EINVAL ? "it is not a ledger, or it is damaged" : strerror(errno);
}

bool sg_ledger_is_locked(int fd, int lock)
{
	struct flock probe = {.l_type = F_WRLCK, .l_start = lock, .l_len = 1};

	return fcntl(fd, F_OFD_GETLK, &probe) == 0 && probe.l_type != F_UNLCK;
}

bool sg_ledger_read_head(int fd, const struct stat *status, const char *path,
                         struct sg_ledger *head, struct sg_error *error)
{
	ssize_t got = pread(fd, head, sizeof *head, 0);

	if (got < 0)
		return SG_FAIL(error, "%s", strerror(errno));
	return sg_ledger_check(head, (size_t)(got == sizeof *head ? status->st_size : got),
	                       error) &&
	       (strncmp(head->identity.name, sg_last_name(path), SG_LEDGER_NAME_SIZE) == 0 ||
	        SG_FAIL(error, "it is a link to a ledger or a copy of one"));
}

/* ---- Members ---- */

static struct sg_ledger *map_checked(int fd, const struct stat *status, const char *path,
                                     struct sg_error *error)
{
	struct sg_ledger head;

	/* Its owner could shrink the file under us. */
	if (status->st_uid != geteuid()) {
		sg_error_set(error, "it belongs to another user");
		return NULL;
	}
	if (!sg_ledger_read_head(fd, status, path, &head, error))
		return NULL;

	void *ledger =
		mmap(NULL, (size_t)status->st_size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);

	if (ledger != MAP_FAILED)
		return ledger;
	sg_error_set(error, "%s", strerror(errno));
	return NULL;
}

struct sg_ledger *sg_ledger_map(const char *path, struct sg_error *error)
{
	struct stat status;
	SG_AUTO_CLOSE int fd = sg_ledger_open(path, O_RDWR, &status);
	struct sg_ledger *ledger = fd < 0 ? NULL : map_checked(fd, &status, path, error);

	if (fd < 0)
		sg_error_set(error, "%s", sg_ledger_open_failure());
	if (!ledger)
		sg_error_prefix(error, "cannot use %s: ", path);
	return ledger;
}

void sg_ledger_unmap(struct sg_ledger *ledger)
{
	munmap(ledger, sg_ledger_size(ledger->version, ledger->identity.gpu_capacity));
}

static bool set_lock(int fd, int byte, short type)
{
	return fcntl(fd, F_OFD_SETLK,
	             &(struct flock){.l_type = type, .l_start = byte, .l_len = 1}) == 0;
}

int sg_ledger_lock(const char *path, enum sg_ledger_lock lock)
{
	struct stat status;
	int fd = sg_ledger_open(path, O_RDWR, &status);

	if (fd < 0 || set_lock(fd, lock, F_RDLCK))
		return fd;
	close(fd);
	return -1;
}

void sg_ledger_empty_record(struct sg_ledger *ledger, int record)
{
	struct sg_control *control = sg_ledger_control(ledger);

	for (uint32_t i = 0; i < ledger->identity.gpu_capacity; i++)
		ledger->gpus[i].memory.pages[record] = 0;
	if (control)
		control->parking[record] = SG_PARKING_OFF;
}

/* Processes past the limit share the last record, so even its first holder locks it to read. */
static struct sg_ledger_place claim_record(int fd, struct sg_ledger *ledger)
{
	const int last = SG_MAX_RECORDS - 1;

	for (int record = 0; record <= last; record++) {
		if (set_lock(fd, SG_LOCK_FIRST_RECORD + record, F_WRLCK)) {
			SG_RAISE(&ledger->record_count, (uint32_t)record + 1);
			sg_ledger_empty_record(ledger, record);
			if (record == last)
				set_lock(fd, SG_LOCK_FIRST_RECORD + last, F_RDLCK);
			return (struct sg_ledger_place){.record = record, .fd = -1};
		}
		if (errno != EAGAIN && errno != EACCES)
			return SG_NO_PLACE;
	}

	/* Another process may be emptying it. */
	for (int tried = 0; !set_lock(fd, SG_LOCK_FIRST_RECORD + last, F_RDLCK); tried++) {
		if (tried == TRIES_TO_SHARE)
			return SG_NO_PLACE;
		nanosleep(&(struct timespec){.tv_nsec = SG_MS}, NULL);
	}
	SG_RAISE(&ledger->record_count, SG_MAX_RECORDS);
	return (struct sg_ledger_place){.record = last, .fd = -1, .is_shared = true};
}

/* A mapping keeps a descriptor's locks, and leaves the program nothing that it could close. */
static void *keep_locks(int fd)
{
	return fd < 0 ? MAP_FAILED : mmap(NULL, 1, PROT_NONE, MAP_SHARED, fd, 0);
}

void sg_ledger_hold_for_forks(const char *path)
{
	SG_AUTO_CLOSE int fd = sg_ledger_lock(path, SG_LOCK_MEMBER);

	keep_locks(fd);
}

static struct sg_ledger_place join_by_mapping(const char *path, struct sg_ledger *ledger)
{
	int fd = sg_ledger_lock(path, SG_LOCK_MEMBER);
	void *mapping = keep_locks(fd);
	struct sg_ledger_place place = SG_NO_PLACE;
	struct stat status;

	/* Does a lock outlast the close? Others lock records, so test on a byte of our own. */
	int own_byte = SG_LOCK_FIRST_RECORD + SG_MAX_RECORDS + (int)(sg_random() >> 34);

	if (mapping != MAP_FAILED && madvise(mapping, 1, MADV_DONTFORK) == 0 &&
	    set_lock(fd, own_byte, F_WRLCK))
		place = claim_record(fd, ledger);
	sg_close_at(&fd);

	SG_AUTO_CLOSE int probe = sg_ledger_open(path, O_RDONLY, &status);

	return sg_ledger_is_locked(probe, own_byte) ? place : SG_NO_PLACE;
}

struct sg_ledger_place sg_ledger_join(const char *path, struct sg_ledger *ledger)
{
	struct sg_ledger_place place = join_by_mapping(path, ledger);
	struct stat status;

	if (place.record != SG_UNKNOWN)
		return place;

	/* On overlayfs the locks go at close. Keep a descriptor, out of the program's way. */
	SG_AUTO_CLOSE int fd = sg_ledger_lock(path, SG_LOCK_MEMBER);

	if (fd < 0 || !sg_stat_fd(fd, &status))
		return place;

	int kept = fcntl(fd, F_DUPFD_CLOEXEC, SPARE_DESCRIPTORS_FROM);

	if (kept < 0 && (kept = fcntl(fd, F_DUPFD_CLOEXEC, STDERR_FILENO + 1)) < 0)
		return place;
	place = claim_record(fd, ledger);
	place.fd = kept;
	place.device = status.st_dev;
	place.inode = status.st_ino;
	return place;
}

/* The program may have put a file of its own at that number. */
void sg_ledger_leave_to_parent(struct sg_ledger_place *place)
{
	struct stat status;

	if (place->fd >= 0 && sg_stat_fd(place->fd, &status) && status.st_dev == place->device &&
	    status.st_ino == place->inode)
		close(place->fd);
	place->fd = -1;
}

bool sg_ledger_holds_memory(const struct sg_ledger *ledger, int record)
{
	for (uint32_t i = 0; i < ledger->identity.gpu_capacity; i++)
		if (ledger->gpus[i].memory.pages[record])
			return true;
	return false;
}

/* The name may have passed to a later run's ledger, whose locks say nothing about ours. */
int sg_ledger_open_same(const char *path, const struct sg_ledger *ledger, uid_t owner)
{
	struct stat status;
	int fd = sg_ledger_open(path, O_RDWR, &status);
	uint64_t run;

	if (fd < 0 ||
	    (status.st_uid == owner &&
	     pread(fd, &run, sizeof run, offsetof(struct sg_ledger, identity.run)) == sizeof run &&
	     run == ledger->identity.run))
		return fd;
	close(fd);
	errno = ENOENT;
	return -1;
}

void sg_ledger_reap(const char *path, struct sg_ledger *ledger, int own_record)
{
	SG_AUTO_CLOSE int fd = -1;

	for (int record = 0; record < (int)sg_min(ledger->record_count, SG_MAX_RECORDS); record++) {
		if (record == own_record || !sg_ledger_holds_memory(ledger, record))
			continue;
		if (fd < 0 && (fd = sg_ledger_open_same(path, ledger, geteuid())) < 0)
			return;
		if (set_lock(fd, SG_LOCK_FIRST_RECORD + record, F_WRLCK)) {
			sg_ledger_empty_record(ledger, record);
			set_lock(fd, SG_LOCK_FIRST_RECORD + record, F_UNLCK);
		}
	}
}
